// The heading of the selection, and the controls beside it.

/** @param {PageReport} report @returns {(selected: Selected) => void} It shows the selection. */
function startControls(report) {
  const [menu, blame, search] = [byId("view", HTMLSelectElement), byId("blame", HTMLSelectElement), byId("search", HTMLInputElement)];
  const [{ run, stacks, listed }, table] = [report, new SortableTable()];
  menu.onchange = () => update(Object.hasOwn(PART_TITLES, menu.value) ? { part: menu.value, callers: "", callees: "" } : { ...ANEW, view: menu.value });
  blame.onchange = () => update({ blame: blame.value, callers: "", callees: "" });
  search.oninput = () => update({ search: search.value }, Boolean(state.search));
  part("tab-need").onclick = () => update({ ...ANEW, search: "" });
  part("tab-files").onclick = () => update({ ...ANEW, search: "", view: "files" });
  part("tabs").hidden = !run || run.is_moment;
  part("tab-files").append(` (${report.cards.peak_file.text})`);

  return (selected) => {
    const { view, process, title, note } = selected;
    const isPhase = !view && Boolean(state.phase);
    const own = isPhase ? Object.entries(PART_TITLES) : view ? [] : [["", state.range ? "What grew in the range" : "Footprint at that moment"]];
    const options = [...own, ...viewsOf(report).map((name) => [name, VIEW_TITLES[name]])];
    menu.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
    [menu.value, menu.hidden] = [isPhase ? partOf() : view, view === "files" || options.length < 2];
    [blame.value, blame.hidden] = [blameOf(report), !stacks || !selected.hasBlames];
    if (search.value !== (state.search ?? "")) search.value = state.search ?? "";
    [part("tab-need").ariaPressed, part("tab-files").ariaPressed] = [String(view !== "files"), String(view === "files")];
    /** @type {[text: string, undoing: State][]} */
    const chips = [];
    if (!view) chips.push([isPhase ? "phase" : state.range ? "range" : "moment", ANEW]);
    if (process) chips.push([`${process.label} (pid ${process.pid})`, { process: "" }]);
    if (selected.zoomed !== selected.ofProcess) chips.push(["flame graph's zoom", { callers: "", callees: "" }]);
    part("chips").replaceChildren(...chips.map(([text, undoing]) => Object.assign(button("", () => update(undoing), `${text} ✕`), { title: "Clear it" })));
    const runs = stacks?.data.owners[process?.owner ?? -1]?.[2] ?? 1;
    const pooled = runs > 1 ? `The stacks are those of ${format(runs, "count")} runs of its program, which share them.` : "";
    const sampled = selected.hasBlames && stacks && blameOf(report) === "touch" ? "First touches are sampled, and the code that touched a page first is not always the code that holds it." : "";
    part("selection").textContent = title;
    part("selection-note").textContent = [note, pooled, sampled].filter(Boolean).join(" ");
    const reason = reasonForNothing(report, selected);
    Object.assign(part("reason"), { textContent: reason, hidden: !reason });
    if (stacks) return;
    const wanted = state.search?.trim().toLowerCase() ?? "";
    const rows = listed[view]?.rows.filter(([name]) => String(name).toLowerCase().includes(wanted));
    part("sites").replaceChildren(...(rows ? [table.show({ ...listed[view], rows })] : []));
  };
}
