// The tables that follow the selection and can change it: processes, phases and mapped files.

/** @param {PageReport} report @param {Run} run @returns {(selected: Selected) => void} It shows the selection. */
function startProcesses(report, run) {
  const [table, { stacks }] = [new SortableTable((id) => pickProcess(report, id)), report];
  part("processes").append(table.element);
  part("processes-section").hidden = false;
  const has = (/** @type {"heap" | "inherited"} */ key) => run.processes.some((process) => Number(sortKey(process[key])) > 0);
  const hasMemory = (/** @type {Process} */ process) => process.kind !== "vfork";
  const [hasHeap, hasForks] = [has("heap"), has("inherited")];
  return ({ all, values, before, unit, view, at, span, process: chosen }) => {
    const [from, to] = state.at ? [at ?? 0, at ?? 0] : (span ?? [0, Infinity]);
    const sums = new Float64Array(stacks?.data.owners.length ?? 0);
    for (const site of all) if (stacks && site !== stacks.rest) sums[stacks.data.site_owners[site]] += values[site] - (before ? before[site] : 0);
    const isIn = (/** @type {Process} */ { start, end }) => start <= to && (end ?? Infinity) >= from;
    const isAlive = (/** @type {Process} */ { start, end }) => at === null || (start <= at && at <= (end ?? Infinity));
    const alive = new Int32Array(sums.length);
    for (const process of run.processes) if (process.owner !== null && isAlive(process)) alive[process.owner]++;
    const holds = (/** @type {Process} */ process) => {
      const { owner, share } = process;
      const otherwise = view === "peak_footprint" ? share : null;
      if (owner === null || !stacks) return otherwise;
      // Runs that share their sites can be told apart at the peak, and where only one is alive.
      if (stacks.data.owners[owner][2] > 1) return otherwise ?? (state.at && alive[owner] === 1 && isAlive(process) ? sums[owner] : null);
      return sums[owner] || (isAlive(process) ? 0 : null);
    };
    /** @type {[title: string, unit: Unit, cell: (process: Process) => Cell][]} */
    const columns = [
      ["program", "text", (process) => (hasMemory(process) ? process.label : process.label.replace(/\(fork\)$/, "(only until its exec)"))],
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
      // Its memory goes a little after it has ended.
      return process === chosen || isIn(process) || holds(process) ? [[...columns.map(([, , cell]) => cell(process)), id]] : [];
    });
    const rank = (/** @type {Cell[]} */ row, /** @type {number} */ column) => Math.max(-1, Number(sortKey(row[column])));
    rows.sort((a, b) => rank(b, 1) - rank(a, 1) || rank(b, 2) - rank(a, 2));
    const [some, every] = [rows.map((row) => run.processes[Number(row.at(-1))]), run.processes].map((list) => format(list.filter(hasMemory).length, "count"));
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
function startFiles({ stacks }, { files }) {
  const frames = files.rows.map(([name]) => `[file ${name}]`);
  const table = new SortableTable(stacks && ((id) => update({ search: state.search === frames[id] ? "" : frames[id] })));
  const numbered = { ...files, rows: files.rows.map((row, id) => [...row, id]) };
  part("files").append(make("section", "", make("h2", "", files.title), table.element));
  return ({ view }) => {
    part("files").hidden = view !== "files";
    table.show(numbered, frames.indexOf(state.search ?? ""));
  };
}
