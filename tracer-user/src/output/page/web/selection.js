// The one selection that the whole page follows: what the state says, as a figure for each site.

/** @param {PageReport} report @returns {Blame} */
const blameOf = (report) => (state.blame === "touch" || state.blame === "allocation" ? state.blame : report.blame);

/** The metrics that have sites. @param {PageReport} report */
function viewsOf({ stacks, listed }) {
  return Object.keys(VIEW_TITLES).filter((name) => name in listed || stacks?.data.views.some((view) => view.metric === name));
}

/** @param {Run} run @param {number} stretch */
const levelOf = (run, stretch) => run.stretches.kinds[stretch].reduce((sum, bytes) => sum + bytes);

/** The highest of the stretches that touch these times. @param {Run} run @param {number} from @param {number} to */
function highestStretch(run, from, to) {
  let highest = indexAt(run.stretches.starts, from);
  for (let other = highest + 1; run.stretches.starts[other] <= to; other++) if (levelOf(run, other) > levelOf(run, highest)) highest = other;
  return highest;
}

/** Calls `take` with each site of one list. @param {Lists} lists @param {number} index @param {Blame} blame @param {(site: number, bytes: number) => void} take */
function eachListed(lists, index, blame, take) {
  const list = lists[index] ?? [];
  const [parts, column] = [typeof list === "string" ? (lists[index] = JSON.parse(list)) : list, blame === "touch" ? 2 : 1];
  for (const part of parts) take(part[0], part[column]);
}

/** One list as a figure for each site. What it lacks of `total` goes to the rest. @param {PageReport} report @param {Lists} lists @param {number} index */
function spread(report, lists, index, total = 0) {
  const values = new Float64Array(report.stacks?.count ?? 0);
  eachListed(lists, index, blameOf(report), (site, bytes) => (total -= values[site] = bytes));
  values[values.length - 1] = Math.max(0, total);
  return values;
}

/** @type {Omit<Choice, "title" | "values">} */
const PLAIN = { note: "", unit: "bytes", view: "", hasBlames: true, requested: null, before: null, isGrowth: false, at: null, span: null };

/** What every figure of the footprint has in front of it. @param {PageReport} report @param {number} bytes */
const marked = (report, bytes) => (/^[~≥]/.exec(report.cards.peak_footprint.text)?.[0] ?? "") + format(bytes, "bytes");

/** @param {PageReport} report @param {Run} run @param {number} at @returns {Choice} */
function chooseMoment(report, run, at) {
  const { starts, moments, lists } = run.stretches;
  const index = indexAt(starts, at);
  const [from, to, level] = [starts[index], starts[index + 1] ?? report.end, levelOf(run, index)];
  const note = time(from) === time(to) ? "" : `This is the highest moment from ${time(from)} to ${time(to)}.`;
  const title = `At ${time(moments[index])}: ${marked(report, level)}`;
  return { ...PLAIN, title, note, values: spread(report, lists, index, level), at: moments[index], span: [from, to] };
}

/** @param {PageReport} report @param {Run} run @param {number[]} times @returns {Choice} */
function chooseRange(report, run, times) {
  const [[from, to], { starts, moments, lists }] = [times.toSorted((a, b) => a - b), run.stretches];
  const level = (/** @type {number} */ index) => (index < 0 ? 0 : levelOf(run, index));
  // The first stretch can have the rise in it, and the run starts from nothing.
  let lowest = indexAt(starts, from) - Number(moments[indexAt(starts, from)] > from);
  let [base, highest] = [lowest, lowest];
  for (let index = lowest + 1; starts[index] <= to; index++) {
    if (level(index) < level(lowest)) lowest = index;
    if (level(index) - level(lowest) > level(highest) - level(base)) [base, highest] = [lowest, index];
  }
  const [[low, high], [start, at]] = [[base, highest].map(level), [base, highest].map((index) => Math.min(Math.max(moments[index] ?? 0, from), to))];
  const [before, values] = [spread(report, lists, base, low), spread(report, lists, highest, high)];
  const gained = values.reduce((sum, bytes, site) => sum + Math.max(0, bytes - before[site]), 0);
  const title = `What grew from ${time(from)} to ${time(to)}: +${marked(report, high - low)}`;
  const note = high > low ? `Its largest rise is from ${marked(report, low)} at ${time(start)} to ${marked(report, high)} at ${time(at)}.` : "";
  return { ...PLAIN, title, note: note + balanceOf(gained, high - low), values, before, isGrowth: true, at, span: [from, to] };
}

/** @param {number} gained @param {number} net */
const balanceOf = (gained, net) => (gained > net * 1.01 ? ` These sites gained ${format(gained, "bytes")}, while others shrank.` : "");

/** @param {Phases} phases @param {string} part @param {number} index */
function phaseFigure({ figures }, part, index) {
  const { values, marks } = figures[part];
  return values[index] === null ? "not measured" : marks[index].trim() + format(values[index], "bytes");
}

const partOf = () => (state.part && Object.hasOwn(PART_TITLES, state.part) ? state.part : "growth");

/** @param {PageReport} report @param {Phases} phases @param {number} index @returns {Choice} */
function choosePhase(report, phases, index) {
  const [part, from, to] = [partOf(), phases.starts[index], phases.ends[index] ?? report.end];
  const [growth, peak, retained] = ["growth", "peak", "retained"].map((name) => phaseFigure(phases, name, index));
  const { values: totals, lists } = phases.figures[part];
  const title = `Phase ${phases.names[index]}: ${part === "growth" ? "+" : ""}${phaseFigure(phases, part, index)}${{ peak: " at its peak", retained: " retained" }[part] ?? ""}`;
  const values = spread(report, lists, totals[index] === null ? -1 : index, totals[index] ?? 0);
  const balance = balanceOf(values.reduce((sum, bytes) => sum + bytes, 0), totals[index] ?? 0);
  const note = `From ${time(from)} to ${time(to)} it grew by ${growth} to a peak of ${peak}, and retained ${retained}.${balance}`;
  return { ...PLAIN, title, note, values, at: part === "retained" ? to : phases.moments[index], span: [from, to] };
}

/** @param {PageReport} report @param {string} metric @returns {Choice} */
function chooseView(report, metric) {
  const { text, before, measured } = report.cards[metric];
  const view = report.stacks?.view(metric, blameOf(report));
  const at = report.run ? (measured.at_ns ?? (metric.startsWith("end_") ? report.end : null)) : null;
  const name = report.run?.is_moment ? "Footprint at that moment" : VIEW_TITLES[metric];
  const title = before ? `${name}: ${before} → ${text}` : `${name}${measured.at_ns ? `, ${time(measured.at_ns)}` : ""}: ${text}`;
  const { values = [], requested = null, before: earlier = null } = view?.weights ?? {};
  return { ...PLAIN, title, unit: measured.unit, view: metric, hasBlames: Boolean(view?.blame), values, requested, before: earlier, at };
}

/** @param {PageReport} report @returns {Choice} */
function chooseFiles(report) {
  const values = report.stacks?.view("files", "allocation")?.weights?.values ?? [];
  const note =
    "The kernel can drop these pages at any time, so the job does not need them. A page counts for each process that maps it, " +
    "and may have been dropped meanwhile. The rows are not of one moment, so they can add up to more than the timeline's peak.";
  return { ...PLAIN, title: "The code that mapped files, each with the most that it had resident", note, view: "files", hasBlames: false, values };
}

/** @param {PageReport} report @returns {Choice} */
function choose(report) {
  const { run } = report;
  const [[at], range, [phase]] = [numbersIn(state.at), numbersIn(state.range), numbersIn(state.phase)];
  if (run && !run.is_moment) {
    if (phase < run.phases.names.length) return choosePhase(report, run.phases, phase);
    if (run.stretches.starts.length && range.length === 2) return chooseRange(report, run, range);
    if (run.stretches.starts.length && at >= 0) return chooseMoment(report, run, at);
    if (state.view === "files") return chooseFiles(report);
  }
  return chooseView(report, viewsOf(report).find((name) => name === state.view) ?? report.metric);
}

/** The sites whose paths start with `callers` and end with `callees`. @param {Int32Array} sites @param {Paths} paths @param {number[][]} zoom */
function inside(sites, { starts, steps }, [callers, callees]) {
  return sites.filter((site) => {
    const [first, end] = [starts[site], starts[site + 1]];
    if (end - first < Math.max(callers.length, callees.length)) return false;
    return callers.every((frame, at) => steps[first + at] === frame) && callees.every((frame, at) => steps[end - 1 - at] === frame);
  });
}

/** What the search looks in. @param {Stacks} stacks @param {Frame} frame */
const textOfFrame = (stacks, [text, , , , place]) => `${text}\n${place ? stacks.data.paths[place[0]] : ""}`.toLowerCase();

/** @param {PageReport} report @returns {Selected} */
function select(report) {
  const [choice, { stacks, run }] = [choose(report), report];
  const { values, before, requested } = choice;
  const [widths, process] = [new Float64Array(stacks?.count ?? 0), run?.processes[numbersIn(state.process)[0]] ?? null];
  const buffer = new Int32Array(widths.length);
  let count = 0;
  for (let site = 0; site < Math.min(widths.length, values.length); site++) {
    const earlier = before ? before[site] : 0;
    // In a comparison, what has gone keeps its place.
    widths[site] = choice.isGrowth ? Math.max(0, values[site] - earlier) : Math.max(values[site], earlier);
    if (values[site] || earlier || requested?.[site]) buffer[count++] = site;
  }
  const all = buffer.subarray(0, count);
  const ofProcess = process ? all.filter((site) => stacks?.data.site_owners[site] === process.owner) : all;
  const isFolded = Boolean(stacks?.hasOwn) && !state.unfold;
  const zoom = [state.callers, state.callees].map(numbersIn);
  // A zoom is of the folded paths if it starts with a mark, so that it outlasts the switch.
  const isZoomFolded = [state.callers, state.callees].some((text) => text?.startsWith("f"));
  const zoomed = stacks && zoom.flat().length ? inside(ofProcess, stacks.paths(isZoomFolded), zoom) : ofProcess;
  const wanted = state.search?.trim().toLowerCase();
  const matches = stacks && wanted ? Uint8Array.from(stacks.frames, (frame) => Number(textOfFrame(stacks, frame).includes(wanted))) : null;
  const has = matches && stacks?.sitesWith(matches);
  return { ...choice, process, all, ofProcess, zoomed, found: has ? zoomed.filter((site) => has[site]) : zoomed, widths, isFolded, matches };
}

/** Selects a process, and where it holds nothing now, the moment at which it holds most. @param {PageReport} report @param {number} id */
function pickProcess(report, id) {
  const { run, stacks } = report;
  if (!run || state.process === String(id)) return update({ process: "" });
  const { owner, start, end } = run.processes[id];
  const isIts = (/** @type {number} */ site) => stacks?.data.site_owners[site] === owner;
  const [{ all, widths, view }, { starts, moments, lists }] = [select(report), run.stretches];
  const stays = (view && !view.endsWith("footprint")) || all.some((site) => widths[site] && isIts(site));
  let [most, at] = [0, -1];
  for (let index = indexAt(starts, start); !stays && starts[index] <= (end ?? report.end); index++) {
    let bytes = 0;
    eachListed(lists, index, blameOf(report), (site, part) => (bytes += isIts(site) ? part : 0));
    if (bytes > most) [most, at] = [bytes, moments[index]];
  }
  update({ ...(at < 0 ? { callers: "", callees: "" } : { ...ANEW, at: textOf(at) }), process: String(id) });
}

/** Why there is nothing to show, if so. @param {PageReport} report @param {Selected} selected */
function reasonForNothing({ stacks, run, listed }, { process, all, ofProcess, zoomed, found, widths, view, isGrowth, at }) {
  if (!stacks && view in listed) return "";
  if (!stacks && run && !run.has_stacks) return "This run has no stacks: it was traced with --no-stacks.";
  if (!stacks) return "A JSON report has only each metric's largest sites. A recording, from --record, has stacks for all of this.";
  const has = (/** @type {Int32Array} */ sites) => sites.some((site) => widths[site] > 0);
  if (has(found)) return "";
  if (has(zoomed)) return "No stack here has a frame with that text.";
  if (has(ofProcess)) return "Nothing here is inside the flame graph's zoom.";
  if (!process || !has(all)) return isGrowth ? "Nothing grew in this range." : "No site has any of this.";
  if (process.kind === "vfork") return "This process had no memory of its own: it ran in its parent's, until it became another program.";
  if (at !== null && (at < process.start || at > (process.end ?? Infinity))) {
    return `This process was not running then. It started at ${time(process.start)}${process.end === null ? "" : `, and ended at ${time(process.end)}`}.`;
  }
  const inherited = process.inherited ? " What it inherited is under its parent's code, since the job pays for that once." : "";
  return `This process has no site of its own here${view ? "" : ", or only ones too small to be kept"}.${inherited}`;
}
