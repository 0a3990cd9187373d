// A page in a headless browser with the network off. BROWSER is `chromium`, the default, or `firefox`.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

import { chromium } from "./chromium.mjs";
import { firefox } from "./firefox.mjs";

/**
 * @typedef {[action: "move" | "down" | "up", x: number, y: number]} Step
 *
 * @typedef {object} Driver
 * @property {(url: string) => Promise<unknown>} load
 * @property {(expression: string) => Promise<any>} value Evaluates it in the page.
 * @property {(steps: Step[]) => Promise<unknown>} point
 * @property {(key: string, shift: boolean) => Promise<unknown>} key
 * @property {(width: number, height: number) => Promise<unknown>} resize
 * @property {() => Promise<string>} screenshot A PNG in base64.
 * @property {() => Promise<string[]>} faults Exceptions, and in Chromium also messages, dialogs and requests.
 * @property {Promise<string>} failed
 * @property {() => Promise<unknown>} close
 */

const READY = `new Promise((done) => {
  const look = () => requestAnimationFrame(document.body.dataset.ready ? () => done(performance.now()) : look);
  look();
})`;
const NEXT_FRAME = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))";

/** @param {string} selector */
export const element = (selector) => `document.querySelector(${JSON.stringify(selector)})`;

export class Tab {
  /** @param {Driver} driver */
  constructor(driver) {
    this.driver = driver;
    this.value = driver.value;
  }

  /** Loads it anew. @param {string} file @returns {Promise<number>} The milliseconds until its first frame. */
  async open(file, hash = "") {
    await this.driver.load("about:blank");
    await this.driver.load(pathToFileURL(file).href + hash);
    return this.value(READY);
  }

  /** @param {string} selector @returns {Promise<string>} */
  text(selector) {
    return this.value(`${element(selector)}.checkVisibility() ? ${element(selector)}.innerText : ""`);
  }

  /** @param {string} selector @returns {Promise<{x: number, y: number, width: number, height: number}>} */
  box(selector) {
    return this.value(`${element(selector)}.getBoundingClientRect().toJSON()`);
  }

  /** @param {string} selector @param {Step[]} steps From its top left corner. An x under 1 is a share of its width. */
  async point(selector, ...steps) {
    await this.value(`${element(selector)}.scrollIntoView({ block: "nearest" })`);
    const box = await this.box(selector);
    await this.driver.point(steps.map(([action, x, y]) => [action, Math.round(box.x + (x < 1 ? x * box.width : x)), Math.round(box.y + y)]));
    await this.value(NEXT_FRAME);
  }

  /** @param {string} selector */
  click(selector, x = 6, y = 6) {
    return this.point(selector, ["move", x, y], ["down", x, y], ["up", x, y]);
  }

  /** @param {string} selector @param {string[]} keys Such as `a`, `Enter` and `Shift+ArrowLeft`. */
  async press(selector, ...keys) {
    await this.value(`${element(selector)}.focus()`);
    for (const key of keys) await this.driver.key(key.replace("Shift+", ""), key.startsWith("Shift+"));
  }

  /** @param {string} selector A menu. @param {string} choice */
  pick(selector, choice) {
    return this.value(`${element(selector)}.value = ${JSON.stringify(choice)}, ${element(selector)}.dispatchEvent(new Event("change"))`);
  }

  back() {
    return this.value("new Promise((done) => (addEventListener('popstate', () => done(true)), history.back()))");
  }

  /** @param {number} width @param {number} height */
  async resize(width, height) {
    await this.driver.resize(width, height);
    await this.value(NEXT_FRAME);
  }
}

/** It fails if the page has had any fault. @param {(tab: Tab) => Promise<void>} work */
export async function withTab(work) {
  const folder = mkdtempSync(join(tmpdir(), "tracer-browser-"));
  const driver = await (process.env.BROWSER === "firefox" ? firefox : chromium)(folder);
  const session = async () => {
    await driver.resize(1280, 800);
    await work(new Tab(driver));
    const faults = await driver.faults();
    if (faults.length) throw new Error(faults.join("\n"));
  };
  try {
    await Promise.race([session(), driver.failed.then((cause) => Promise.reject(new Error(cause)))]);
  } finally {
    await driver.close();
    rmSync(folder, { recursive: true, force: true });
  }
}
