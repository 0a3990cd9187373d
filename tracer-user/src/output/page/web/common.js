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

/** @param {number} part @param {number} whole */
const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;

/** @param {number} at */
const time = (at) => format(at, "nanoseconds");

/** The index of the last of these rising numbers that is no more than `value`, or 0. @param {ArrayLike<number>} list @param {number} value */
function indexAt(list, value) {
  let [low, high] = [0, list.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (list[middle] <= value) low = middle;
    else high = middle;
  }
  return low;
}

/** @param {ArrayLike<number>} values @param {Int32Array} sites */
function sumOver(values, sites) {
  let sum = 0;
  for (let at = 0; at < sites.length; at++) sum += values[sites[at]];
  return sum;
}

/** Keeps the few latest results, by their keys. @template T @returns {(key: unknown[], compute: () => T) => T} */
function memo() {
  /** @type {[unknown[], T][]} */
  let latest = [];
  return (key, compute) => {
    const found = latest.find(([other]) => other.every((part, at) => part === key[at])) ?? [key, compute()];
    latest = [found, ...latest.filter((other) => other !== found).slice(0, 3)];
    return found[1];
  };
}

/** @param {string} className @param {() => void} action @param {(Node | string)[]} children */
function button(className, action, ...children) {
  const element = make("button", className, ...children);
  element.onclick = action;
  return element;
}

/** @param {string} name A colour of the theme. @param {string} shape */
function swatch(name, shape = "") {
  const element = make("span", `swatch ${shape}`);
  element.style.background = `var(--${name})`;
  return element;
}

/** @param {number} from @param {number} to Both from 0 to 1. @param {string} shade */
function bar(from, to, shade = "c1") {
  const element = make("div", "bar");
  Object.assign(element.style, { left: `${from * 100}%`, width: `${(to - from) * 100}%`, background: `var(--${shade})` });
  return make("div", "track", element);
}

/** Replaces the children. The focus goes to the button with the same `name`. @param {HTMLElement} parent @param {Node[]} children */
function refill(parent, ...children) {
  const focused = document.activeElement;
  const name = focused instanceof HTMLButtonElement && parent.contains(focused) ? focused.name : "";
  parent.replaceChildren(...children);
  if (name) [...parent.querySelectorAll("button")].find((other) => other.name === name)?.focus({ preventScroll: true });
}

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

/** Shortens a text with an ellipsis, and draws it. @param {CanvasRenderingContext2D} pen @param {string} text @param {number[]} box Left, middle and width. */
function drawLabel(pen, text, [left, middle, width]) {
  const letters = Math.floor((text.length * (width - 8)) / pen.measureText(text).width);
  pen.fillText(letters < text.length ? `${text.slice(0, Math.max(1, letters - 2))}…` : text, left + 4, middle, width - 6);
}

/** @param {MouseEvent} event @param {(string | Node)[]} lines None hides it. */
function tooltip(event, lines) {
  const tip = part("tooltip");
  tip.hidden = !lines.length;
  tip.replaceChildren(...lines.map((line) => make("div", "", line)));
  const below = event.clientY + 16;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${below + tip.offsetHeight < innerHeight ? below : event.clientY - tip.offsetHeight - 8}px`;
}

/** @param {HTMLElement} element @param {Record<string, (event: KeyboardEvent) => void>} actions By key. */
function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(actions, event.key) || event.metaKey || event.ctrlKey !== event.altKey) return;
    event.preventDefault();
    actions[event.key](event);
  });
}
