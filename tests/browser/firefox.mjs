// Firefox, driven over Marionette, whose messages are JSON after their length and a colon.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";

const PREFERENCES = { "marionette.port": 0, "network.dns.disabled": true, "ui.systemUsesDarkTheme": 0 };
/** As WebDriver numbers them. @type {Record<string, string>} */
const KEYS = { Enter: "\ue007", Shift: "\ue008", Escape: "\ue00c", ArrowLeft: "\ue012", ArrowUp: "\ue013", ArrowRight: "\ue014", ArrowDown: "\ue015" };
const WATCH = "window.faults = [], addEventListener('error', (event) => window.faults.push(event.message))";

/** @param {string} folder @returns {Promise<import("./browser.mjs").Driver>} */
export async function firefox(folder) {
  writeFileSync(join(folder, "user.js"), Object.entries(PREFERENCES).map(([name, value]) => `user_pref("${name}", ${value});\n`).join(""));
  const browser = spawn("firefox-esr", ["--headless", "--marionette", "--no-remote", "--profile", folder], {
    stdio: ["ignore", "pipe", "ignore"],
    env: { ...process.env, HOME: folder },
  });
  const closed = once(browser, "close");
  let log = "";
  /** @type {number} */
  const port = await new Promise((resolve) =>
    browser.stdout.on("data", (chunk) => /Listening on port (\d+)\s/.exec((log += chunk))?.slice(1).forEach((port) => resolve(Number(port)))),
  );
  const socket = connect(port, "127.0.0.1");
  /** @type {Map<number, (message: any[]) => void>} */
  const waiting = new Map();
  let unread = Buffer.alloc(0);
  socket.on("error", () => browser.kill()).on("data", (chunk) => {
    unread = Buffer.concat([unread, chunk]);
    for (let colon; (colon = unread.indexOf(":")) > 0; ) {
      const end = colon + 1 + Number(unread.subarray(0, colon));
      if (unread.length < end) return;
      const message = JSON.parse(unread.subarray(colon + 1, end).toString());
      unread = unread.subarray(end);
      waiting.get(message[1])?.(message);
    }
  });
  /** @param {string} command @param {object} parameters */
  const send = async (command, parameters) => {
    const text = JSON.stringify([0, waiting.size, `WebDriver:${command}`, parameters]);
    socket.write(`${Buffer.byteLength(text)}:${text}`);
    const [, , error, result] = await new Promise((resolve) => waiting.set(waiting.size, resolve));
    if (error) throw new Error(JSON.stringify([command, parameters, error.message]));
    return result?.value;
  };
  /** @param {string} expression */
  const value = (expression) => send("ExecuteScript", { script: `return (${expression});`, args: [] });
  /** @param {string} type @param {object[]} actions */
  const act = (type, actions) => send("PerformActions", { actions: [{ type, id: type, actions }] });
  /** @type {string[]} */
  const earlier = [];
  const faults = async () => [...earlier, ...(await value("window.faults ?? []"))];
  await send("NewSession", {});
  return {
    async load(url) {
      earlier.splice(0, Infinity, ...(await faults()));
      await send("Navigate", { url });
      await value(WATCH);
    },
    value,
    point: (steps) => act("pointer", steps.map(([action, x, y]) => ({ type: { move: "pointerMove", down: "pointerDown", up: "pointerUp" }[action], x, y, button: 0 }))),
    key(key, shift) {
      const held = [...(shift ? ["Shift"] : []), key].map((name) => KEYS[name] ?? name);
      return act("key", ["keyDown", "keyUp"].flatMap((type) => held.map((value) => ({ type, value }))));
    },
    async resize(width, height) {
      const [sides, bars] = await value("[outerWidth - innerWidth, outerHeight - innerHeight]");
      await send("SetWindowRect", { width: width + sides, height: height + bars });
    },
    screenshot: () => send("TakeScreenshot", { full: false }),
    faults,
    failed: closed.then(() => "Firefox has ended"),
    close() {
      const text = JSON.stringify([0, waiting.size, "Marionette:Quit", {}]);
      socket.write(`${text.length}:${text}`);
      return closed;
    },
  };
}
