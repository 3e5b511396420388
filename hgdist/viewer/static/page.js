// What every part of the page shares. Whatever comes from a store is added as text, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export async function get(path, signal) {
  const response = await fetch(path, { signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("The viewer has stopped. Start `hgdist view` again.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const getJson = async (path, signal) => (await get(path, signal)).json();

export function complain(error) {
  if (error.name === "AbortError") return;
  Object.assign($("problem"), { hidden: false, textContent: error.message });
  $("problem").parentElement.ariaBusy = "false";
}

export function warn(id, sentences) {
  $(id).replaceChildren(...sentences.map((sentence) => element("p", { className: "warning" }, sentence)));
}

export function figure(value) {
  const tiny = value !== 0 && Math.abs(value) < 1e-4;
  return value.toLocaleString("en", { maximumSignificantDigits: 3, notation: tiny ? "scientific" : "standard" });
}

export const length = (um) => (um >= 1000 ? `${figure(um / 1000)} mm` : `${figure(um)} µm`);
