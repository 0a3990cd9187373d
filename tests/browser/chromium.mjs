// Chromium, driven over its debugging pipe.

import { spawn } from "node:child_process";
import { once } from "node:events";

const FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--remote-debugging-pipe"];
const NOISE = ["Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded", "Page.javascriptDialogOpening"];
const MOUSE = { move: "mouseMoved", down: "mousePressed", up: "mouseReleased" };

/** @param {string} folder @returns {Promise<import("./browser.mjs").Driver>} */
export async function chromium(folder) {
  const browser = spawn("chromium", [...FLAGS, "--host-resolver-rules=MAP * ~NOTFOUND", `--user-data-dir=${folder}`], {
    stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"],
  });
  const [input, output] = /** @type {import("node:stream").Duplex[]} */ (browser.stdio.slice(3));
  /** By a request's id or an event's name. @type {Map<number | string, (message: any) => void>} */
  const waiting = new Map();
  /** @type {string[]} */
  const faults = [];
  /** @type {{sessionId?: string}} */
  const session = {};
  let [unread, lastId, page] = ["", 0, ""];
  output.setEncoding("utf8").on("data", (chunk) => {
    const texts = (unread + chunk).split("\0");
    unread = texts.pop() ?? "";
    for (const text of texts) {
      const message = JSON.parse(text);
      const fetched = message.method === "Network.requestWillBeSent" ? message.params.request.url : page;
      if (NOISE.includes(message.method) || (fetched !== page && !fetched.startsWith("data:"))) faults.push(text);
      if (message.method === "Runtime.exceptionThrown") waiting.get("exception")?.(text);
      waiting.get(message.id ?? message.method)?.(message);
    }
  });
  /** @param {number | string} key @returns {Promise<any>} */
  const next = (key) => new Promise((resolve) => waiting.set(key, resolve));
  /** @param {string} method @param {object} params */
  const send = async (method, params = {}) => {
    input.write(`${JSON.stringify({ id: ++lastId, method, params, ...session })}\0`);
    const { result, error } = await next(lastId);
    if (error || result.exceptionDetails) throw new Error(JSON.stringify([method, params, error ?? result]));
    return result;
  };
  const closed = once(browser, "close");
  const { targetId } = await send("Target.createTarget", { url: "about:blank" });
  Object.assign(session, await send("Target.attachToTarget", { targetId, flatten: true }));
  for (const domain of ["Page", "Runtime", "Log", "Network"]) await send(`${domain}.enable`);
  await send("Network.emulateNetworkConditions", { offline: true, latency: 0, downloadThroughput: 0, uploadThroughput: 0 });
  return {
    load(url) {
      [page] = url.split("#");
      return Promise.all([next("Page.loadEventFired"), send("Page.navigate", { url })]);
    },
    value: async (expression) => (await send("Runtime.evaluate", { expression, awaitPromise: true, returnByValue: true })).result.value,
    async point(steps) {
      for (const [action, x, y] of steps) await send("Input.dispatchMouseEvent", { type: MOUSE[action], x, y, button: "left", clickCount: 1 });
    },
    key: (key, shift) => send("Input.dispatchKeyEvent", { type: "keyDown", key, text: key.length > 1 ? "" : key, modifiers: shift ? 8 : 0 }),
    resize: (width, height) => send("Emulation.setDeviceMetricsOverride", { width, height, deviceScaleFactor: 1, mobile: false }),
    screenshot: async () => (await send("Page.captureScreenshot")).data,
    faults: async () => faults,
    failed: Promise.race([next("exception"), closed.then(() => "Chromium has ended")]),
    close() {
      input.on("error", () => browser.kill()).write(`${JSON.stringify({ id: 0, method: "Browser.close" })}\0`);
      return closed;
    },
  };
}
