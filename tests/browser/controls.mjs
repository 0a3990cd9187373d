// `node controls.mjs run|diff PAGE TEXT` works each control of a page about ../programs/odd_names.c.
// TEXT is markup from the target, which must show as text.

import assert from "node:assert/strict";

import { withPage } from "./browser.mjs";

const [kind, page, markup] = process.argv.slice(2);
await withPage(page, async ({ send, value, faults }) => {
  /** @param {string} selector */
  const element = (selector) => `document.querySelector(${JSON.stringify(selector)})`;
  /** @param {string} selector @returns {Promise<string>} */
  const text = (selector) => value(`${element(selector)}.innerText`);
  /** @param {string} selector @param {RegExp} pattern */
  const shows = async (selector, pattern) => assert.match(await text(selector), pattern);
  /** @param {string} selector @param {[type: string, x: number, y: number][]} steps From its top left corner. */
  const mouse = async (selector, ...steps) => {
    const box = await value(`${element(selector)}.scrollIntoView(), ${element(selector)}.getBoundingClientRect().toJSON()`);
    for (const [type, x, y] of steps) {
      await send("Input.dispatchMouseEvent", { type: `mouse${type}`, x: box.x + x, y: box.y + y, button: "left", clickCount: 1 });
    }
  };
  /** @param {string} selector */
  const click = (selector, x = 6, y = 6) => mouse(selector, ["Pressed", x, y], ["Released", x, y]);
  /** @param {string} selector @param {string[]} keys */
  const press = async (selector, ...keys) => {
    await value(`${element(selector)}.focus()`);
    for (const key of keys) await send("Input.dispatchKeyEvent", { type: "keyDown", key });
  };
  /** @param {string} selector @param {string} property @param {string | number} choice */
  const pick = (selector, property, choice) =>
    value(`${element(selector)}.${property} = ${JSON.stringify(choice)}, ${element(selector)}.dispatchEvent(new Event("change"))`);

  const background = () => value("getComputedStyle(document.body).backgroundColor");
  const light = await background();
  await click("#theme");
  assert.notEqual(await background(), light);
  await click(".card");
  await shows("#definition", /cannot take back[^]*Quality\s+(exact|approximate)/);
  for (const place of ["#lines", "#tables"]) assert.ok((await text(place)).includes(markup), place);
  assert.equal(await value("document.querySelectorAll('img').length"), 0);

  if (kind === "diff") {
    await shows("#headline", /grew/);
    await shows("#flame-status", /^all: .* → .* \(\+2\d\.\d MiB\)/);
  } else {
    await shows("#headline", /needs ~?2\d\.\d MiB.*safe limit/);
    const whole = await text("#timeline-status");
    const zooms = [() => press("#timeline", "+", "ArrowRight"), () => mouse("#timeline", ["Pressed", 200, 50], ["Moved", 500, 50], ["Released", 500, 50])];
    for (const [index, reset] of [() => press("#timeline", "Escape"), () => click("#timeline-reset")].entries()) {
      await zooms[index]();
      assert.notEqual(await text("#timeline-status"), whole);
      await reset();
      assert.equal(await text("#timeline-status"), whole);
    }
    const picture = () => value(`${element("#timeline")}.toDataURL()`);
    const withFiles = await picture();
    await click("#timeline-files");
    assert.ok((await picture()) !== withFiles, "hiding files changed nothing");
    assert.doesNotMatch(await text("#legend"), /file-backed/);

    await shows("#flame-status", /^all: 2\d\.\d MiB/);
    await click("#flame-files");
    await shows("#flame-status", /^all: [34]\d\.\d MiB/);
    await click("#flame-files");
    await shows("#flame-status", /^all: 2\d\.\d MiB/);
    await pick("#view", "value", "peak_anon");
    await click("#invert");
    await mouse("#flame", ["Moved", 50, 28]);
    await shows("#tooltip", /<img src=x[^]*24\.0 MiB resident.*64\.0 MiB requested/);
    await click("#flame", 50, 28);
    await shows("#flame-status", /<img src=x/);
    await click("#flame-reset");
    await shows("#flame-status", /^all/);
    await click("#invert");
    await press("#flame", "ArrowDown", "Enter");
    await shows("#flame-status", /^odd_names: /);
    await press("#flame", "Escape");
    await click("#search");
    await send("Input.insertText", { text: "<IMG" });
    await shows("#flame-status", /^all.*Matches: 24\.0 MiB/);
    await pick("#view", "value", "heap_allocations");
    await shows("#flame-status", /^all: 3 /);
    await pick("#owner", "selectedIndex", 2);
    await shows("#flame-status", /^all: 2 /);
    await shows("#spans", /odd_names[^]*\(fork\)/);
    await shows("#sizes", /up to 64\.0 MiB\s+1/);
  }

  const rows = [];
  for (let turn = 0; turn < 2; turn++) {
    await click("#tables th button");
    rows.push(await text("#tables tbody tr"));
  }
  // A diff lists only the sites that changed, and that can be just the one.
  const alone = kind === "diff" && (await value(`${element("#tables tbody")}.rows.length`)) === 1;
  assert.equal(rows[0] === rows[1], alone);
  assert.deepEqual(faults, []);
});
