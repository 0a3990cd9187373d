// The tables that follow the selection and can change it: processes, phases and mapped files.

/** @param {PageReport} report @param {Run} run @returns {(selected: Selected) => void} It shows the selection. */
function startProcesses(report, run) {
  const [table, { stacks }] = [new SortableTable((id) => pickProcess(report, id)), report];
  part("processes").append(table.element);
  part("processes-section").hidden = false;
  const has = (/** @type {"heap" | "inherited"} */ key) => run.processes.some((process) => Number(sortKey(process[key])) > 0);
  const [hasHeap, hasForks] = [has("heap"), has("inherited")];
  return ({ all, values, before, unit, view, at, span, process: chosen }) => {
    const [from, to] = state.at ? [at ?? 0, at ?? 0] : (span ?? [0, Infinity]);
    const sums = new Float64Array(stacks?.data.owners.length ?? 0);
    for (const site of all) if (stacks && site !== stacks.rest) sums[stacks.data.site_owners[site]] += values[site] - (before ? before[site] : 0);
    const holds = (/** @type {Process} */ { owner, share, start, end }) => {
      if (owner === null || !stacks) return view === "peak_footprint" ? share : null;
      // Runs that share their sites are told apart only at the peak.
      if (stacks.data.owners[owner][2] > 1) return view === "peak_footprint" ? share : null;
      return sums[owner] || (at === null || (start <= at && at <= (end ?? Infinity)) ? 0 : null);
    };
    /** @type {[title: string, unit: Unit, cell: (process: Process) => Cell][]} */
    const columns = [
      ["program", "text", (process) => process.label],
      [before ? "change" : "in the selection", unit, holds],
      ["own peak", "bytes", (process) => process.peak],
    ];
    if (hasForks) columns.push(["inherited", "bytes", (process) => process.inherited || null]);
    if (hasHeap) columns.push(["heap's peak", "bytes", (process) => process.heap]);
    columns.push(
      ["peak RSS", "bytes", (process) => process.resident],
      ["wall", "nanoseconds", ({ start, end }) => (end ?? report.end) - start],
      ["CPU", "nanoseconds", (process) => process.cpu],
      ["pid", "id", (process) => process.pid],
      ["when it ran", "span", ({ start, end }) => [start / report.end, (end ?? report.end) / report.end]],
    );
    const rows = run.processes.flatMap((process, id) => {
      const isIn = process === chosen || (process.start <= to && (process.end ?? Infinity) >= from);
      return isIn ? [[...columns.map(([, , cell]) => cell(process)), id]] : [];
    });
    const rank = (/** @type {Cell[]} */ row, /** @type {number} */ column) => Math.max(-1, Number(sortKey(row[column])));
    rows.sort((a, b) => rank(b, 1) - rank(a, 1) || rank(b, 2) - rank(a, 2));
    const [some, every] = [rows.length, run.processes.length].map((count) => format(count, "count"));
    part("processes-title").textContent = span ? `Processes: ${some} of ${every} ran then` : `Processes: ${every}`;
    table.show({ title: "", columns: columns.map(([title, unit]) => [title, unit]), rows }, chosen ? run.processes.indexOf(chosen) : -1);
  };
}

/** @param {PageReport} report @param {Run} run @returns {() => void} It shows the selection. */
function startPhases(report, { phases }) {
  const [table, search] = [new SortableTable((id) => update({ ...ANEW, phase: String(id) })), byId("phase-search", HTMLInputElement)];
  const parts = ["growth", "retained", "peak"];
  const rows = phases.names.map((name, id) => {
    const [start, end] = [phases.starts[id], phases.ends[id] ?? report.end];
    /** @type {Cell[]} */
    const figures = parts.map((part) => {
      const { values, marks } = phases.figures[part];
      return marks[id] === " " ? values[id] : [values[id] ?? 0, phaseFigure(phases, part, id)];
    });
    return [name, ...figures, end - start, /** @type {Cell} */ ([start / report.end, end / report.end]), id];
  });
  if (rows.length > table.shown) table.order = ["growth", true];
  /** @type {Table["columns"]} */
  const columns = [["phase", "text"], ["growth", "bytes"], ["retained", "bytes"], ["peak", "bytes"], ["wall", "nanoseconds"], ["when it ran", "span"]];
  let shown = { title: "", columns, rows };
  const show = () => void table.show(shown, numbersIn(state.phase)[0]);
  search.oninput = () => {
    const wanted = search.value.trim().toLowerCase();
    shown = { ...shown, rows: rows.filter(([name]) => String(name).toLowerCase().includes(wanted)) };
    show();
  };
  search.hidden = rows.length <= table.shown;
  part("phases").append(table.element);
  part("phases-section").hidden = false;
  return show;
}

/** @param {PageReport} report @param {Run} run @returns {(selected: Selected) => void} It shows the selection. */
function startFiles({ stacks }, run) {
  const pick = (/** @type {number} */ frame) => update({ search: state.search === stacks?.frames[frame][0] ? "" : stacks?.frames[frame][0] });
  const table = new SortableTable(pick);
  part("files").append(...(stacks ? [make("section", "", make("h2", "", "By file, at that moment"), table.element)] : []), tableSection(run.files));
  return ({ view, ofProcess, values, requested }) => {
    part("files").hidden = view !== "files";
    if (view !== "files" || !stacks) return;
    /** @type {Map<number, number[]>} */
    const sums = new Map();
    for (const site of ofProcess) {
      const [resident, mapped] = sums.get(stacks.leafOf(site)) ?? [0, 0];
      sums.set(stacks.leafOf(site), [resident + values[site], mapped + (requested?.[site] ?? 0)]);
    }
    const nameOf = (/** @type {number} */ frame) => stacks.frames[frame][0].replace(/^\[file (.*)\]$/, "$1");
    const rows = [...sums].sort((a, b) => b[1][0] - a[1][0]).map(([frame, figures]) => [nameOf(frame), ...figures, frame]);
    table.show({ ...run.files, rows }, [...sums.keys()].find((frame) => stacks.frames[frame][0] === state.search));
  };
}
