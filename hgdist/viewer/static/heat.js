// The heat map: its menus, its colour bar and its boxes on the stage.

import { $, complain, element, figure, getJson, length, warn } from "./page.js";

const PREDICTION = "prediction";

// Fill a menu, keeping its choice if that is still on offer.
function offer(menu, options, otherwise) {
  const chosen = menu.value;
  menu.replaceChildren(...options);
  menu.value = [...menu.options].some((option) => option.value === chosen) ? chosen : otherwise;
}

export class Heat {
  #map = null;
  #request = new AbortController();

  constructor(stage) {
    this.stage = stage;
    $("map").onchange = $("size").onchange = () => this.#load().catch(complain);
    $("class").onchange = () => this.#draw();
    $("opacity").oninput = () => this.quad?.setv({ fill_alpha: $("opacity").valueAsNumber });
  }

  close() {
    this.#clear("");
    $("map").disabled = $("map-options").hidden = true;
  }

  async open(slide, signal) {
    const { features, sizes, prediction } = await getJson(`${slide.url}/maps`, signal);
    if (!features.length) {
      $("map").hidden = true;
      return this.#clear("This slide has no fields or tiles to map. The grade and HER2 studies measure them.");
    }
    const families = new Map();
    for (const { name, family, meaning } of features) {
      if (!families.has(family)) families.set(family, element("optgroup", { label: family }));
      families.get(family).append(element("option", { value: `feature/${encodeURIComponent(name)}`, title: meaning }, name));
    }
    const predictions = prediction ? [new Option("Prediction", PREDICTION)] : [];
    offer($("map"), [new Option("None", ""), ...predictions, ...families.values()], "");
    offer($("size"), sizes.map((size) => new Option(length(size), size)), sizes[0]);
    $("size").parentElement.hidden = !sizes.length;
    $("map").hidden = $("map").disabled = false;
    await this.#load();
  }

  // What to say of the field under a point.
  at(x, y) {
    if (!this.#map) return null;
    const { left, top, right, bottom } = this.#map.boxes;
    const found = left.findIndex((_, i) => left[i] <= x && x < right[i] && top[i] <= y && y < bottom[i]);
    const [name, values] = this.#chosen;
    return found < 0 ? null : `${name}: ${values[found] === null ? "no value" : figure(values[found])}`;
  }

  get #chosen() {
    return this.#map.values[this.#map.values.length > 1 ? $("class").selectedIndex : 0];
  }

  #clear(message) {
    this.#request.abort();
    this.#map = null;
    this.stage.showHeat(null);
    $("colour-bar").hidden = $("class").parentElement.hidden = true;
    $("map-about").textContent = message;
    warn("map-warnings", []);
  }

  async #load() {
    const choice = $("map").value;
    this.#clear(choice && "Loading…");
    $("map-options").hidden = !choice;
    if (!choice) return;
    this.#request = new AbortController();
    const url = `${this.stage.slide.url}/maps/${$("size").value || 0}/${choice}`;
    const map = (this.#map = await getJson(url, this.#request.signal));
    if (choice === PREDICTION) {
      offer($("class"), map.values.map(([name]) => new Option(name, name)), map.values.at(-1)[0]);
      $("class").parentElement.hidden = false;
    }
    warn("map-warnings", map.warnings);
    this.#draw();
  }

  #draw() {
    const [{ boxes, range: [low, high], about }, [, values]] = [this.#map, this.#chosen];
    const colours = Bokeh.Palettes.Viridis256.map((rgba) => `#${rgba.toString(16).padStart(8, "0")}`);
    const known = [...values.keys()].filter((i) => values[i] !== null);
    const share = (value) => (high > low ? Math.min(Math.max((value - low) / (high - low), 0), 1) : 0.5);
    const data = {
      left: known.map((i) => boxes.left[i]),
      right: known.map((i) => boxes.right[i]),
      top: known.map((i) => -boxes.top[i]),
      bottom: known.map((i) => -boxes.bottom[i]),
      fill_color: known.map((i) => colours[Math.round(share(values[i]) * (colours.length - 1))]),
    };
    const fields = Object.fromEntries(Object.keys(data).map((field) => [field, { field }]));
    this.quad = new Bokeh.Quad({ ...fields, line_color: null, fill_alpha: $("opacity").valueAsNumber });
    this.stage.showHeat(new Bokeh.GlyphRenderer({ glyph: this.quad, data_source: new Bokeh.ColumnDataSource({ data }) }));
    $("colour-bar").firstChild.style.background = `linear-gradient(to right, ${colours})`;
    $("low").textContent = (known.some((i) => values[i] < low) ? "≤ " : "") + figure(low);
    $("high").textContent = (known.some((i) => values[i] > high) ? "≥ " : "") + figure(high);
    $("colour-bar").hidden = !known.length;
    $("map-about").textContent = known.length ? about : "No field has a value here. Try another size or feature.";
  }
}
