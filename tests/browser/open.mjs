// `node open.mjs PAGE[#VIEW] [PNG [WIDTH HEIGHT]]` prints the milliseconds that a page takes to open, and saves a screenshot.

import { writeFileSync } from "node:fs";

import { withTab } from "./browser.mjs";

const [address, picture, width = 1280, height = 800] = process.argv.slice(2);
const [page, view] = address.split("#");
await withTab(async (tab) => {
  await tab.resize(Number(width), Number(height));
  console.log(Math.round(await tab.open(page, view ? `#${view}` : "")));
  if (picture) writeFileSync(picture, await tab.driver.screenshot(), "base64");
});
