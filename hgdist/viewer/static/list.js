// The slide list. It draws a page of rows at a time, so that ten thousand slides cost no more than a hundred.

import { $, element } from "./page.js";

const PAGE = 100;

export class List {
  #current = null;
  #limit = PAGE;

  constructor(slides, onChoose) {
    this.onChoose = onChoose;
    this.slides = this.found = slides.map((slide, number) => {
      const details = [slide.patient === slide.id ? "" : slide.patient, slide.label, slide.state].filter(Boolean);
      return { ...slide, number, details, text: [slide.id, ...details].join(" ").toLowerCase() };
    });
    $("search").oninput = () => {
      const words = $("search").value.toLowerCase().split(/\s+/);
      this.found = this.slides.filter((slide) => words.every((word) => slide.text.includes(word)));
      this.#limit = PAGE;
      this.#draw();
    };
    $("search").onkeydown = (event) => event.key === "Enter" && this.found.length && onChoose(this.found[0]);
    $("more").onclick = () => {
      this.#limit += PAGE;
      this.#draw();
    };
  }

  mark(slide) {
    this.#current = slide;
    const place = this.found.indexOf(slide);
    if (place === this.#limit) this.#limit += PAGE;
    const hadFocus = $("slides").contains(document.activeElement);
    this.#draw();
    $("slides").children[place]?.scrollIntoView({ block: "nearest" });
    if (hadFocus) $("slides").children[place]?.focus();
  }

  step(by) {
    const slide = this.found[this.found.indexOf(this.#current) + by];
    if (slide) this.onChoose(slide);
  }

  #draw() {
    const row = (slide) =>
      element(
        "button",
        { onclick: () => this.onChoose(slide), ariaCurrent: String(slide === this.#current) },
        element("span", {}, slide.id),
        element("small", {}, slide.details.join(" · ")),
      );
    $("slides").replaceChildren(...this.found.slice(0, this.#limit).map(row));
    $("more").hidden = this.found.length <= this.#limit;
    const [found, all] = [this.found, this.slides].map((slides) => slides.length.toLocaleString("en"));
    $("found").textContent = `${found === all ? "" : `${found} of `}${all} slide${all === "1" ? "" : "s"}`;
  }
}
