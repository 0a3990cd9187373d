// `node leaks.mjs PAGE TEXT...` checks that the page's table of leaks shows each TEXT as text.

import assert from "node:assert/strict";

import { withPage } from "./browser.mjs";

const [page, ...texts] = process.argv.slice(2);
await withPage(page, async ({ value, faults }) => {
  /** @type {string} */
  const shown = await value("document.querySelector('#leaks').innerText");
  for (const text of texts) assert.ok(shown.includes(text), `${text} in ${shown}`);
  assert.deepEqual(faults, []);
});
