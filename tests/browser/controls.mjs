// `node controls.mjs TEXT` works the pages that ../page.rs has put into the present folder.
// TEXT is markup from the target, which must show as text.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { element, withTab } from "./browser.mjs";

const [markup] = process.argv.slice(2);
/** @type {{phases: {name: string, start_ns: number, end_ns: number}[], metrics: Record<string, {value: number, quality: string}>}} */
const report = JSON.parse(readFileSync("bumps.json", "utf8"));
/** Where the middle of a phase is, as a share of the timeline. @param {string} name */
const middleOf = (name) => report.phases.flatMap((it) => (it.name === name ? [(it.start_ns + it.end_ns) / 2] : []))[0] / report.metrics.wall_time.value;
/** In pixels from the timeline's top. */
const [PLOT, FIRST_LANE] = [120, 182];
const FIRST_SITE = "#sites tbody tr";

await withTab(async (tab) => {
  /** @param {string} selector @param {RegExp} pattern */
  const shows = async (selector, pattern) => assert.match(await tab.text(selector), pattern);
  const reload = async () => tab.open("bumps.html", await tab.value("location.hash"));
  const picture = () => tab.value(`${element("#timeline")}.toDataURL()`);

  async function theFirstScreen() {
    await shows("#headline", /needs ~?2[12]\d\.\d MiB.*safe limit/);
    // Another tracer that closes a link during a fork leaves a small doubt, and the rest is about a page without one.
    if (report.metrics.peak_footprint.quality !== "exact") {
      await shows("#warnings", /Note|notes/);
      await tab.value(`${element("#warnings")}.hidden = true`);
    }
    await shows("#sites", /load \(bumps\.c:8\)[^]*200\.0 MiB[^]*index_all[^]*parse[^]*check[^]*sort/);
    const fifth = await tab.box(`${FIRST_SITE}:nth-child(5)`);
    assert.ok(fifth.y + fifth.height <= 800, `the fifth line starts at ${fifth.y}`);
    const [peak, heap] = await Promise.all(["first", "last"].map((which) => tab.box(`#peaks button:${which}-child`)));
    assert.ok(peak.x + peak.width <= heap.x || heap.x + heap.width <= peak.x, "the labels of the peaks overlap");
    assert.doesNotMatch(await tab.text("main"), /peak_footprint|% of the run/);
    await tab.click("#figures summary");
    await shows("#figures", /peak_footprint[^]*cannot take back/);
    const background = () => tab.value("getComputedStyle(document.body).backgroundColor");
    const light = await background();
    await tab.click("#theme");
    assert.notEqual(await background(), light);
  }

  async function aMoment() {
    await tab.point("#timeline", ["move", middleOf("hold"), PLOT]);
    await shows("#tooltip", /load \(bumps\.c:8\)[^]*heap: 217\.0 MiB/);
    await tab.click("#timeline", middleOf("before"), PLOT);
    for (const step of [async () => {}, reload]) {
      await step();
      await shows("#selection", /^At .*: ~?17\.\d MiB/);
      await shows(FIRST_SITE, /index_all[^]*8\.0 MiB/);
      await shows("#flame-status", /^all: 17\.\d MiB/);
      await shows("#processes-title", /1 of 3 ran then/);
    }
    await tab.click("#chips button");
    await shows(FIRST_SITE, /load/);
    await tab.back();
    await shows(FIRST_SITE, /index_all/);
  }

  async function aRange() {
    await tab.point("#timeline", ["move", middleOf("before"), PLOT], ["down", middleOf("before"), PLOT], ["move", middleOf("hold"), PLOT], ["up", middleOf("hold"), PLOT]);
    await shows("#selection", /^What grew .*: \+~?200\.\d MiB/);
    await shows(FIRST_SITE, /load[^]*\+200\.0 MiB/);
    assert.doesNotMatch(await tab.text("#sites"), /index_all/);
    const whole = await picture();
    await tab.click("#timeline-zoom");
    assert.notEqual(await picture(), whole);
    await tab.click("#timeline-reset");
    assert.equal(await picture(), whole);
    // A lower bump after a fall is growth too.
    await tab.open("bumps.html", `#range=${[middleOf("hold"), 1].map((share) => Math.round(share * report.metrics.wall_time.value)).join("_")}`);
    await shows(FIRST_SITE, /work \(bumps[^]*\+60\.0 MiB/);
  }

  async function aPhase() {
    await tab.click("#timeline", middleOf("workers"), FIRST_LANE);
    await shows("#selection", /^Phase workers: \+~?60\.\d MiB/);
    await shows(FIRST_SITE, /work \(bumps[^]*60\.0 MiB/);
    await shows("#phases .chosen", /workers/);
    await tab.click("#phases tbody tr:nth-child(2) button");
    await shows(FIRST_SITE, /load[^]*200\.0 MiB/);
    await tab.pick("#view", "peak");
    await shows("#sites", /load[^]*index_all/);
    await tab.open("phase.html");
    await shows("#findings", /What grew in the phase: ~?200\.\d MiB[^]*load/);
  }

  async function theKeyboard() {
    await tab.press("#timeline", "ArrowDown", "ArrowDown");
    await shows("#selection", /^Phase load/);
    await tab.press("#timeline", "ArrowLeft");
    await shows("#selection", /^At /);
    await tab.press("#timeline", "Shift+ArrowRight");
    await shows("#selection", /^What grew/);
    await tab.press("#timeline", "+", "Escape");
    assert.equal(await tab.value("location.hash"), "");
    await tab.press("#flame", "ArrowDown", "ArrowDown", "Enter");
    await shows("#chips", /zoom/);
    await tab.press("#flame", "Escape");
    await shows("#chips", /^$/);
  }

  async function aProcess() {
    await tab.click("#processes tbody tr:last-child button");
    await shows("#reason", /no memory of its own/);
    await shows("#flame-section", /^$/);
    await tab.click("#processes tbody tr:nth-child(2) button");
    await shows(FIRST_SITE, /work \(bumps[^]*30\.0 MiB/);
    await shows("#flame-status", /^all: 30\.\d MiB/);
    assert.equal((await tab.text("#processes thead")).match(/own peak/g)?.length, 1);
    await tab.resize(500, 800);
    await shows("#processes th", /^program/);
    assert.equal(await tab.value("document.documentElement.scrollWidth > innerWidth"), false);
    await tab.resize(1280, 800);
  }

  async function theStacking() {
    await shows("#legend", /load \(bumps[^]*index_all/);
    await tab.pick("#stacking", "process");
    await shows("#legend", /\(fork\) \(pid/);
    await tab.pick("#stacking", "kind");
    await shows("#legend", /anonymous/);
  }

  async function theFlameGraph() {
    const rows = async () => (await tab.box("#flame")).height;
    const folded = await rows();
    await tab.click("#fold");
    assert.ok((await rows()) > folded, "no library frame was folded");
    await tab.click("#fold");
    await tab.click("#flame", 0.3, 47);
    await shows("#flame-status", /^load/);
    for (const control of ["#invert", "#fold"]) {
      await tab.click(control);
      await shows("#flame-status", /: 200\.\d MiB/);
      assert.doesNotMatch(await tab.text("#sites"), /index_all/);
    }
    await tab.click("#flame-reset");
    await shows("#sites", /index_all/);
  }

  async function theSitesAndTheirSource() {
    await tab.press("#search", ..."INDEX");
    await shows("#sites tbody", /^index_all.*\s.*<b>the index<\/b>.*\s+8\.0 MiB[^\n]*\s*$/);
    await tab.click(`${FIRST_SITE} button`);
    assert.ok((await tab.box(`${FIRST_SITE} td`)).width > 600, "an open row has squeezed the others");
    await shows(".opened ol", /index_all[^]*main \(bumps\.c:25\)[^]*_start/);
    await shows(".source .chosen", /^8\.0 MiB\s*9\s*FRAME void index_all/);
    await tab.press("#search", "?");
    await shows("#reason", /No stack/);
    await tab.open("bumps.html", "#search=page+tables");
    await shows(FIRST_SITE, /\[page tables\][^]*kernel's map/);
    await tab.open("plain.html", "#open=0");
    assert.doesNotMatch(await tab.text("main"), /FRAME void/);
  }

  async function theMappedFiles() {
    await tab.click("#tab-files");
    await shows(FIRST_SITE, /read_input[^]*16\.0 MiB/);
    await shows("#files tbody tr", /data\s+16\.0 MiB/);
    await tab.click("#files tbody tr", 0.5);
    await shows("#flame-status", /Matches: 16\.0 MiB/);
    await tab.click("#files th button");
    assert.doesNotMatch(await tab.text("#files tbody tr"), /\/data/);
  }

  async function aLinkThatSomeoneHasTyped() {
    for (const hash of ["#phase=99&process=99&open=99999&view=constructor&part=x", "#at=-1&range=9&shown=5_1&callers=f_99999&stacking=toString"]) {
      await tab.open("bumps.html", hash);
      await shows("#selection", /^Footprint at its peak/);
    }
  }

  async function aComparison() {
    await tab.open("diff.html");
    await shows("#headline", /footprint grew/);
    await shows(FIRST_SITE, /index_all \(bumps\.c:9\)[^]*<b>the index<\/b>[^]*\+7\.0 MiB\s+1\.0 MiB\s+8\.0 MiB/);
    await shows("#flame-status", /^all: .* → .* \(\+7\.\d MiB\)/);
    await tab.pick("#view", "heap_allocations");
    await shows("#sites", /No line has changed/);
  }

  async function olderFiles() {
    await tab.open("old.html");
    await shows("#selection", /^Anonymous memory at its peak/);
    await shows("#timeline-hint", /no sites for other moments/);
    await shows("#flame-status", /^all: \d/);
    await tab.open("service.html");
    await tab.point("#timeline", ["move", 0.5, PLOT]);
    await shows("#tooltip", /heap: not measured/);
    await tab.open("json.html");
    await shows(FIRST_SITE, /load[^]*200\.0 MiB/);
    await shows("#findings", /first touch[^]*\+1\.0 MiB\/s\s+3m 20s\s+300\.0 MiB/);
  }

  async function theTargetsText() {
    for (const [page, ...places] of [["odd.html", "#lines", "#sites", "#legend"], ["json.html", "#findings"]]) {
      await tab.open(page);
      for (const place of places) assert.ok((await tab.value(`${element(place)}.textContent`)).includes(markup), place);
      assert.equal(await tab.value("document.images.length"), 0);
    }
  }

  const onOneRun = [theFirstScreen, aMoment, aRange, aPhase, theKeyboard, aProcess, theStacking, theFlameGraph, theSitesAndTheirSource, theMappedFiles];
  for (const scene of [...onOneRun, aLinkThatSomeoneHasTyped, aComparison, olderFiles, theTargetsText]) {
    if (onOneRun.includes(scene)) await tab.open("bumps.html");
    await scene();
  }
});
