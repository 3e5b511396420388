// Joins the list, the stage and the panels. The address after # names the slide and the place in it.

import { Heat } from "./heat.js";
import { List } from "./list.js";
import { $, complain, element, figure, getJson, length, warn } from "./page.js";
import { Stage } from "./stage.js";

const SCALE_BAR_PX = 160;
const NAVIGATOR_PX = 140;

const listing = getJson("slides");
const stage = new Stage();
const heat = new Heat(stage);
const switched = new Map(); // the user's choice of overlays outlasts a slide
let list, opening, pointer, noting;

async function open(summary, place) {
  opening?.abort();
  const { signal } = (opening = new AbortController());
  list.mark(summary);
  heat.close();
  stage.close();
  describe(summary.id, null);
  const url = `slides/${summary.number}`;
  const slide = { ...(await getJson(url, signal)), id: summary.id, url };
  describe(summary.id, slide);
  // Nothing else is asked of the server until the picture is sharp.
  await stage.open(slide, place, signal);
  signal.throwIfAborted();
  showOverlay();
  await heat.open(slide, signal);
}

function describe(id, slide) {
  $("title").textContent = id;
  $("problem").hidden = true;
  for (const part of document.querySelectorAll(".floating")) part.hidden = !slide;
  warn("warnings", slide?.warnings ?? []);
  $("facts").replaceChildren(...(slide?.facts ?? []).flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  $("layers").replaceChildren(...(slide?.layers ?? []).map(legendRow));
  $("layer-hint").textContent = "";
  if (!slide) return;
  const scale = NAVIGATOR_PX / Math.max(slide.width_um, slide.height_um);
  Object.assign($("navigator").style, { width: `${slide.width_um * scale}px`, height: `${slide.height_um * scale}px` });
  Object.assign($("navigator").firstChild, { src: `${slide.url}/pixels/0/0/0`, width: slide.world_um * scale });
}

const isOn = (layer) => switched.get(layer.name) ?? layer.on;

function legendRow(layer) {
  const onchange = (event) => {
    switched.set(layer.name, event.target.checked);
    if (stage.slide) showOverlay();
  };
  const swatch = element("i", {});
  swatch.style.color = layer.colour;
  const box = element("input", { type: "checkbox", name: layer.name, checked: isOn(layer), onchange });
  return element("label", {}, box, swatch, layer.label, element("small", {}, layer.count?.toLocaleString("en") ?? ""));
}

function showOverlay() {
  stage.showOverlay(stage.slide.layers.filter(isOn).map((layer) => layer.name));
  hint();
}

function hint() {
  const { layers, zooms } = stage.slide;
  const waiting = stage.zoom < zooms.detail && layers.find((layer) => layer.detail && isOn(layer));
  const advice = waiting ? `Zoom in to see ${waiting.name === "stain" ? "the stained pixels" : "the nuclei"}.` : "";
  $("layer-hint").textContent = layers.length ? advice : "This slide has not been measured yet.";
}

function readOut() {
  const value = pointer && heat.at(...stage.under(pointer));
  $("readout").textContent = [value, `${figure(stage.mpp)} µm/px`].filter(Boolean).join("\n");
}

stage.onMove = () => {
  const { slide, mpp, centre: [x, y], size: [width, height] } = stage;
  const decade = 10 ** Math.floor(Math.log10(SCALE_BAR_PX * mpp));
  const um = decade * [5, 2, 1].find((step) => step === 1 || step * decade <= SCALE_BAR_PX * mpp);
  $("scale-bar").style.width = `${um / mpp}px`;
  $("scale-length").textContent = length(um);
  const [across, down] = [100 / slide.width_um, 100 / slide.height_um];
  Object.assign($("navigator").lastChild.style, {
    left: `${(x - (width * mpp) / 2) * across}%`,
    top: `${(y - (height * mpp) / 2) * down}%`,
    width: `${width * mpp * across}%`,
    height: `${height * mpp * down}%`,
  });
  hint();
  readOut();
  const place = new URLSearchParams({ slide: slide.id, x: x.toFixed(1), y: y.toFixed(1), mpp: mpp.toPrecision(4) });
  clearTimeout(noting);
  noting = setTimeout(() => history.replaceState(null, "", `#${place}`), 150);
};

// The event's address, since the view's own may have overwritten it while the event waited.
function followAddress({ newURL = location.href } = {}) {
  clearTimeout(noting);
  const asked = new URLSearchParams(new URL(newURL).hash.slice(1));
  const numbers = ["x", "y", "mpp"].map((name) => parseFloat(asked.get(name)));
  const place = numbers.every(Number.isFinite) ? numbers : null;
  const summary = asked.has("slide") ? list.slides.find((slide) => slide.id === asked.get("slide")) : list.slides[0];
  if (!summary) {
    list.mark(null);
    complain(new Error(`This store has no slide ${asked.get("slide")}.`));
  } else if (summary.id === stage.slide?.id) stage.look(...(place ?? stage.whole));
  else open(summary, place).catch(complain);
}

const onSlide = (action) => (event) => void (stage.slide && action(event));
const zoomBy = (factor) => onSlide(() => stage.glide(...stage.centre, stage.mpp * factor));
const panBy = (right, down) =>
  onSlide(() => {
    const [[x, y], [width, height]] = [stage.centre, stage.size];
    stage.glide(x + (right * width * stage.mpp) / 3, y + (down * height * stage.mpp) / 3, stage.mpp);
  });

const KEYS = {
  "+": ($("zoom-in").onclick = zoomBy(1 / 2)),
  "=": zoomBy(1 / 2),
  "-": ($("zoom-out").onclick = zoomBy(2)),
  0: ($("fit").onclick = onSlide(() => stage.glide(...stage.whole))),
  1: ($("actual").onclick = onSlide(() => stage.glide(...stage.centre, stage.slide.finest_mpp))),
  ArrowLeft: panBy(-1, 0),
  ArrowRight: panBy(1, 0),
  ArrowUp: panBy(0, -1),
  ArrowDown: panBy(0, 1),
  n: () => list.step(1),
  p: () => list.step(-1),
};
document.onkeydown = (event) => {
  const typing = event.target.matches("select, input:not([type=checkbox])");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !KEYS[event.key]) return;
  event.preventDefault();
  KEYS[event.key]();
};
$("plot").ondblclick = onSlide((event) => stage.glide(...stage.under(event), stage.mpp / 2));
$("plot").onpointermove = $("plot").onpointerleave = onSlide((event) => {
  pointer = event.type === "pointermove" ? event : null;
  readOut();
});
$("navigator").onclick = onSlide(({ offsetX, offsetY }) => {
  const scale = stage.slide.width_um / $("navigator").clientWidth;
  stage.glide(offsetX * scale, offsetY * scale, stage.mpp);
});

listing
  .then(({ title, slides }) => {
    $("store").textContent = title;
    list = new List(slides, (summary) => open(summary).catch(complain));
    window.onhashchange = followAddress;
    followAddress();
  })
  .catch(complain);
