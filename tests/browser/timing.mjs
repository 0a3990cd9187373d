// `node timing.mjs PAGE` prints the milliseconds that a page takes to open, and to answer its slowest click.
// Each runs up to the end of the next frame. The page must have phases and several processes.

import { withTab } from "./browser.mjs";

const CLOCK = `addEventListener("pointerup", () => {
  const start = performance.now();
  window.answer = new Promise((done) => setTimeout(() => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)))));
}, true)`;

await withTab(async (tab) => {
  const opening = await tab.open(process.argv[2]);
  await tab.value(CLOCK);
  /** @type {[selector: string, x?: number, y?: number][]} */
  const clicks = [
    ["#sites tbody button"], ["#flame", 0.1, 28], ["#invert"], ["#fold"], ["#flame-reset"], ["#invert"], ["#fold"],
    ["#timeline", 0.5, 100], ["#timeline", 0.5, 182], ["#phases th button"], ["#phases tbody button"], ["#chips button"],
    ["#processes th button"], ["#processes tbody button"], ["#chips button"], ["#tab-files"], ["#tab-need"],
  ];
  /** @type {[number, string][]} */
  const answers = [];
  for (const [selector, x, y] of clicks) {
    await tab.click(selector, x, y);
    answers.push([Math.round(await tab.value("window.answer")), selector]);
  }
  console.error(answers.join("\n"));
  console.log(Math.round(opening), Math.max(...answers.map(([time]) => time)));
});
