// An own line in its source file, with bytes in the margin.

/** So many lines are shown on either side of it. */
const AROUND = 300;

/** Its text, if the file is embedded. @param {Stacks} stacks @param {number} frame */
function lineOf(stacks, frame) {
  const place = stacks.frames[frame][4];
  return place && stacks.areOwn[frame] ? stacks.data.sources[place[0]]?.[place[1] - 1] : undefined;
}

/** For each line of a file, what the stacks through it have. @param {Stacks} stacks @param {Selected} selected @param {number} path */
function bytesByLine(stacks, { zoomed, values, before }, path) {
  const { starts, steps } = stacks.paths(false);
  const lines = Int32Array.from(stacks.frames, ([, , , , place]) => (place?.[0] === path ? Math.min(place[1], 1 << 20) : 0));
  const sums = new Float64Array(lines.reduce((most, line) => Math.max(most, line)) + 1);
  // A stack that passes a line twice counts once.
  const latest = new Int32Array(sums.length).fill(-1);
  for (const site of zoomed) {
    for (let at = starts[site]; at < starts[site + 1]; at++) {
      const line = lines[steps[at]];
      if (!line || latest[line] === site) continue;
      latest[line] = site;
      sums[line] += values[site] - (before ? before[site] : 0);
    }
  }
  return sums;
}

/** Fills a pane that is in the page already. @param {HTMLElement} pane @param {Stacks} stacks @param {Selected} selected @param {number} frame */
function showSource(pane, stacks, selected, frame) {
  const [path, line] = stacks.frames[frame][4] ?? [0, 0];
  const [lines, sums, first] = [stacks.data.sources[path] ?? [], bytesByLine(stacks, selected, path), Math.max(1, line - AROUND)];
  const rows = lines.slice(first - 1, line + AROUND).map((text, offset) => {
    const [number, sum] = [first + offset, sums[first + offset]];
    const figure = sum ? (selected.before ? signed : format)(sum, selected.unit) : "";
    return make("div", `${sum ? "held" : ""} ${number === line ? "chosen" : ""}`, make("span", "", figure), make("span", "", String(number)), text);
  });
  const box = Object.assign(make("div", "source code", ...rows), { tabIndex: 0 });
  pane.replaceChildren(make("small", "", `${stacks.data.paths[path]}, with what each line and its calls have`), box);
  box.scrollTop = rows[line - first].offsetTop - box.clientHeight / 2;
}
