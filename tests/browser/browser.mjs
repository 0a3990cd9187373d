// Headless Chromium with the network off, driven over its debugging pipe.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

/**
 * @typedef {object} Tab
 * @property {(method: string, params?: object) => Promise<any>} send
 * @property {(expression: string) => Promise<any>} value Evaluates it in the page.
 * @property {string[]} faults Console messages, exceptions, dialogs, and requests for anything but the page.
 * @property {number} openingMs From the start of the navigation to the first frame of the finished page.
 */

const READY = `new Promise((done) => {
  const look = () => requestAnimationFrame(document.body.dataset.ready ? () => done(performance.now()) : look);
  look();
})`;

/** @param {string} file @param {(tab: Tab) => Promise<void>} work */
export async function withPage(file, work) {
  const [folder, url] = [mkdtempSync(join(tmpdir(), "tracer-browser-")), pathToFileURL(file).href];
  const flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--remote-debugging-pipe"];
  const browser = spawn("chromium", [...flags, "--host-resolver-rules=MAP * ~NOTFOUND", `--user-data-dir=${folder}`], {
    stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"],
  });
  const [input, output] = /** @type {import("node:stream").Duplex[]} */ (browser.stdio.slice(3));
  /** By a request's id or an event's name. @type {Map<number | string, (message: any) => void>} */
  const waiting = new Map();
  /** @type {string[]} */
  const faults = [];
  /** @type {string | undefined} */
  let sessionId;
  let [unread, lastId] = ["", 0];
  const noise = ["Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded", "Page.javascriptDialogOpening"];
  output.setEncoding("utf8").on("data", (chunk) => {
    const texts = (unread + chunk).split("\0");
    unread = texts.pop() ?? "";
    for (const text of texts) {
      const message = JSON.parse(text);
      const fetched = message.method === "Network.requestWillBeSent" ? message.params.request.url : url;
      if (noise.includes(message.method) || (fetched !== url && !fetched.startsWith("data:"))) faults.push(text);
      if (message.method === "Runtime.exceptionThrown") waiting.get("exception")?.(text);
      waiting.get(message.id ?? message.method)?.(message);
    }
  });
  /** @param {number | string} key @returns {Promise<any>} */
  const next = (key) => new Promise((resolve) => waiting.set(key, resolve));
  /** @type {Tab["send"]} */
  const send = async (method, params = {}) => {
    input.write(`${JSON.stringify({ id: ++lastId, method, params, sessionId })}\0`);
    const { result, error } = await next(lastId);
    if (error || result.exceptionDetails) throw new Error(JSON.stringify([method, params, error ?? result]));
    return result;
  };
  /** @type {Tab["value"]} */
  const value = async (expression) =>
    (await send("Runtime.evaluate", { expression, awaitPromise: true, returnByValue: true })).result.value;
  const session = async () => {
    const { targetId } = await send("Target.createTarget", { url: "about:blank" });
    ({ sessionId } = await send("Target.attachToTarget", { targetId, flatten: true }));
    for (const domain of ["Page", "Runtime", "Log", "Network"]) await send(`${domain}.enable`);
    await send("Network.emulateNetworkConditions", { offline: true, latency: 0, downloadThroughput: 0, uploadThroughput: 0 });
    await send("Emulation.setDeviceMetricsOverride", { width: 1280, height: 1100, deviceScaleFactor: 1, mobile: false });
    await Promise.all([next("Page.loadEventFired"), send("Page.navigate", { url })]);
    await work({ send, value, faults, openingMs: await value(READY) });
  };
  const closed = once(browser, "close");
  const failed = Promise.race([next("exception"), closed.then(() => "Chromium has ended")]);
  try {
    await Promise.race([session(), failed.then((cause) => Promise.reject(new Error(cause)))]);
  } finally {
    input.on("error", () => browser.kill()).write(`${JSON.stringify({ id: 0, method: "Browser.close" })}\0`);
    await closed;
    rmSync(folder, { recursive: true, force: true });
  }
}
