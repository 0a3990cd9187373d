// What the parts of the page share: elements, figures as text, canvases and the tooltip.

/** @template {HTMLElement} T @param {string} id @param {new () => T} kind @returns {T} */
function byId(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page has no #${id}`);
  return found;
}

/** @param {string} id */
const part = (id) => byId(id, HTMLElement);

/**
 * Strings become text nodes, never markup.
 * @template {keyof HTMLElementTagNameMap} K @param {K} tag @param {string} className @param {(Node | string)[]} children
 */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/** `1h 3m 20s` @param {number} seconds */
function clock(seconds) {
  const parts = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, seconds % 60];
  return parts.flatMap((count, index) => (count ? [count + "hms"[index]] : [])).join(" ");
}

/** @param {number} value @param {Unit} unit @returns {string} */
function format(value, unit) {
  if (value < 0) return `−${format(-value, unit)}`;
  if (unit === "nanoseconds" && value >= 100e9) return clock(Math.floor(value / 1e9));
  if (unit === "nanoseconds") return value < 1e9 ? `${(value / 1e6).toFixed(1)} ms` : `${(value / 1e9).toFixed(2)} s`;
  if (unit === "count") return value.toLocaleString("en-US");
  if (unit !== "bytes") return String(value);
  let power = 0;
  for (; value >= 1023.95; power++) value /= 1024;
  return power ? `${value.toFixed(1)} ${"KMGTPE"[power - 1]}iB` : `${Math.round(value)} B`;
}

/** @param {number} value @param {Unit} unit */
const signed = (value, unit) => (value > 0 ? "+" : "") + format(value, unit);

/** @param {string} name A colour of the theme. */
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** Clears a canvas, and sizes it for the screen's pixels. @param {HTMLCanvasElement} canvas @param {number} height */
function prepare(canvas, height) {
  canvas.style.height = `${height}px`;
  // Browsers draw nothing on a canvas that is too tall.
  const scale = Math.min(devicePixelRatio, 16000 / height);
  [canvas.width, canvas.height] = [canvas.clientWidth * scale, height * scale];
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(scale, scale);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

/** Draws whenever the size or the theme changes. @param {() => void} draw */
function redrawOnChange(draw) {
  for (const event of ["resize", "themechange"]) addEventListener(event, draw);
}

/** @param {MouseEvent} event @param {string[]} lines None hides it. */
function tooltip(event, lines) {
  const tip = part("tooltip");
  tip.hidden = !lines.length;
  tip.replaceChildren(...lines.map((line) => make("div", "", line)));
  const below = event.clientY + 16;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${below + tip.offsetHeight < innerHeight ? below : event.clientY - tip.offsetHeight - 8}px`;
}

/** @param {HTMLElement} element @param {Record<string, () => void>} actions By key. @param {() => void} after */
function onKeys(element, actions, after) {
  element.addEventListener("keydown", (event) => {
    if (!(event.key in actions) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
    after();
  });
}
