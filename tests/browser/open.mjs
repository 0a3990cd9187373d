// `node open.mjs PAGE [PNG]` prints the milliseconds that a page takes to open, and saves a screenshot.

import { writeFileSync } from "node:fs";

import { withPage } from "./browser.mjs";

const [page, picture] = process.argv.slice(2);
await withPage(page, async (tab) => {
  console.log(Math.round(tab.openingMs));
  if (picture) writeFileSync(picture, (await tab.send("Page.captureScreenshot")).data, "base64");
});
