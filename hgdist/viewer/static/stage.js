// Bokeh's plot as a slide's stage. Places are in microns from the slide's top-left corner; Bokeh's y is their negative.

import { $, complain, element, get } from "./page.js";

// Bokeh only ever enlarges a tile, by up to two. Ours have twice the pixels that it is told of, so they stay sharp.
const TILE_CSS_PX = 256;
const MOST_ENLARGED = 8;
const MOST_TILES = 1500;
const GLIDE_MS = 220;
const WATCH_MS = 20;

function load(src) {
  return new Promise((onload, reject) => {
    const onerror = () => reject(new Error(`Cannot load ${src}. Check that Bokeh is installed.`));
    document.head.append(element("script", { src, async: false, onload, onerror }));
  });
}

export class Stage {
  slide = null;
  mpp = 1; // microns per screen pixel
  onMove = () => {};
  #layers = { pixels: null, heat: null, overlay: null };
  #reported = new WeakSet();
  #built;
  #due = new WeakSet(); // tiles that have been handed to Bokeh to draw since the last move
  #gliding;
  #moving;

  async #build() {
    await Promise.all(["bokeh.min.js", "bokeh-api.min.js"].map(load));
    Bokeh.set_log_level("warn");
    [this.across, this.down] = [0, 0].map(() => new Bokeh.Range1d({ start: 0, end: 1 }));
    const wheel = new Bokeh.WheelZoomTool({ speed: 1 / 450, zoom_on_axis: false, maintain_focus: true });
    this.plot = new Bokeh.Plot({
      x_range: this.across,
      y_range: this.down,
      sizing_mode: "stretch_both",
      min_border: 0,
      outline_line_width: 0,
      outline_line_color: null,
      background_fill_color: null,
      border_fill_color: null,
      context_menu: null,
      toolbar_location: null,
      toolbar: new Bokeh.Toolbar({ tools: [new Bokeh.PanTool(), wheel], active_scroll: wheel }),
    });
    for (const range of [this.across, this.down]) range.change.connect(() => this.#moved());
    await Bokeh.Plotting.show(this.plot, $("plot"));
    const watch = () => {
      this.#watch();
      setTimeout(() => requestAnimationFrame(watch), WATCH_MS);
    };
    watch();
  }

  get size() {
    return [$("plot").clientWidth, $("plot").clientHeight];
  }

  get centre() {
    return [(this.across.start + this.across.end) / 2, -(this.down.start + this.down.end) / 2];
  }

  get whole() {
    return this.#fit(this.slide);
  }

  #fit({ width_um, height_um }) {
    const [width, height] = this.size;
    return [width_um / 2, height_um / 2, 1.04 * Math.max(width_um / width, height_um / height)];
  }

  // The zoom of the tiles on show.
  get zoom() {
    return Math.max(0, Math.floor(Math.log2(this.slide.world_um / TILE_CSS_PX / this.mpp)));
  }

  under(event) {
    const { left, top } = $("plot").getBoundingClientRect();
    return [this.across.start + (event.clientX - left) * this.mpp, (event.clientY - top) * this.mpp - this.down.end];
  }

  close() {
    cancelAnimationFrame(this.#gliding);
    this.slide = null;
    $("preview").hidden = true;
    this.#set({ pixels: null, heat: null, overlay: null });
  }

  // Bokeh takes half a second to start, so the top tile is shown first, as a plain picture. Resolves once all is sharp.
  async open(slide, place, signal) {
    const preview = $("preview");
    preview.parentElement.style.background = slide.backdrop;
    preview.src = `${slide.url}/pixels/0/0/0`;
    await preview.decode().catch(() => {}); // #watch reports tiles that fail
    signal.throwIfAborted();
    this.#placePreview(slide, ...(place ?? this.#fit(slide)));
    preview.hidden = false;
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    performance.mark("picture");
    await (this.#built ??= this.#build());
    signal.throwIfAborted();
    this.slide = slide;
    this.look(...(place ?? this.whole));
    this.#set({ pixels: this.#tiles(`${slide.url}/pixels/{Z}/{X}/{Y}`, slide.zooms.pixels, "image") });
    await new Promise((resolve) => (this.onSettled = resolve));
    preview.hidden = true;
    performance.mark("sharp");
  }

  #placePreview({ world_um }, x, y, mpp) {
    const [width, height] = this.size;
    const [left, top] = [width / 2 - x / mpp, height / 2 - y / mpp];
    Object.assign($("preview").style, { left: `${left}px`, top: `${top}px`, width: `${world_um / mpp}px` });
  }

  showOverlay(names) {
    const { url, zooms } = this.slide;
    this.#set({ overlay: names.length ? this.#tiles(`${url}/overlay/${names}/{Z}/{X}/{Y}`, zooms.overlay) : null });
  }

  showHeat(renderer) {
    this.#set({ heat: renderer });
  }

  look(x, y, mpp) {
    const [width, height] = this.size;
    const [least, most] = this.#limits;
    this.mpp = Math.min(Math.max(mpp, least), most);
    const [dx, dy] = [(width * this.mpp) / 2, (height * this.mpp) / 2];
    this.across.setv({ start: x - dx, end: x + dx, min_interval: width * least, max_interval: width * most });
    this.down.setv({ start: -y - dy, end: -y + dy });
    this.#moved();
  }

  glide(x, y, mpp) {
    const [[x0, y0], mpp0, started] = [this.centre, this.mpp, performance.now()];
    const step = () => {
      const share = 1 - (1 - Math.min(1, (performance.now() - started) / GLIDE_MS)) ** 2;
      this.look(x0 + (x - x0) * share, y0 + (y - y0) * share, mpp0 * (mpp / mpp0) ** share);
      if (share < 1) this.#gliding = requestAnimationFrame(step);
    };
    cancelAnimationFrame(this.#gliding);
    step();
  }

  get #limits() {
    const fitting = this.whole[2];
    return [Math.min(this.slide.finest_mpp / MOST_ENLARGED, fitting), Math.max(2 * fitting, this.slide.finest_mpp)];
  }

  #tiles(url, max_zoom, level = "annotation") {
    const { world_um } = this.slide;
    const tile_source = new Bokeh.WMTSTileSource({
      url,
      max_zoom,
      tile_size: TILE_CSS_PX,
      initial_resolution: world_um / TILE_CSS_PX,
      x_origin_offset: 0,
      y_origin_offset: world_um,
      wrap_around: false,
    });
    return new Bokeh.TileRenderer({ tile_source, level });
  }

  #set(layers) {
    Object.assign(this.#layers, layers);
    this.plot?.setv({ renderers: Object.values(this.#layers).filter(Boolean) });
    this.#touch();
  }

  #touch() {
    this.#due = new WeakSet();
    $("plot").parentElement.ariaBusy = "true";
  }

  #moved() {
    this.#touch();
    cancelAnimationFrame(this.#moving);
    this.#moving = requestAnimationFrame(() => {
      if (!this.slide) return;
      const [width, height] = this.size;
      const [across, down] = [(this.across.end - this.across.start) / width, (this.down.end - this.down.start) / height];
      // When the window is resized, each tile layer rescales the ranges, which would stretch the slide.
      if (Math.abs(across / down - 1) > 1e-3) return this.look(...this.centre, this.mpp);
      this.mpp = across;
      if (!$("preview").hidden) this.#placePreview(this.slide, ...this.centre, this.mpp);
      this.onMove();
    });
  }

  // Bokeh does not report a tile that failed, forget one that it has loaded, or draw one that it fetched in advance.
  #watch() {
    if (!this.slide) return;
    let busy = false;
    for (const name of ["pixels", "overlay"]) {
      const layer = this.#layers[name];
      if (!layer) continue;
      const source = layer.tile_source;
      const tiles = this.#inView(source);
      const fresh = tiles.filter((tile) => tile?.loaded && !this.#due.has(tile));
      for (const tile of fresh) this.#due.add(Object.assign(tile, { finished: false }));
      if (fresh.length) layer.change.emit();
      busy ||= !tiles.every((tile) => tile?.finished);
      const failed = tiles.find((tile) => tile?.finished && !tile.loaded);
      if (failed && !this.#reported.has(source)) {
        this.#reported.add(source);
        get(source.get_image_url(...failed.normalized_coords)).catch(complain);
      }
      if (source.tiles.size > MOST_TILES) return this.#set({ [name]: this.#tiles(source.url, source.max_zoom, layer.level) });
    }
    $("plot").parentElement.ariaBusy = String(busy);
    if (!busy) this.onSettled();
  }

  #inView(source) {
    const [width, height] = this.size;
    const extent = [this.across.start, this.down.start, this.across.end, this.down.end];
    const places = source.get_tiles_by_extent(extent, source.get_level_by_extent(extent, height, width), 0);
    return places.map(([x, y, z]) => source.tiles.get(source.tile_xyz_to_key(x, y, z)));
  }
}
