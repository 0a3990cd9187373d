// Unpacks the data and fills the page.

/** @returns {Promise<Page>} */
function unpack() {
  const text = atob(part("data").textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function offerThemes() {
  const [data, system] = [document.documentElement.dataset, matchMedia("(prefers-color-scheme: dark)")];
  /** @param {boolean} dark */
  const set = (dark) => {
    data.theme = dark ? "dark" : "light";
    dispatchEvent(new Event("themechange"));
  };
  part("theme").onclick = () => set(data.theme !== "dark");
  system.onchange = () => set(system.matches);
  set(system.matches);
}

/** @param {Page} page */
function showOpening({ headline, lines, warnings: [first, ...others] }) {
  part("headline").textContent = headline;
  part("lines").append(...lines.map((line) => make("p", "", line)));
  const [summary, list] = part("warnings").children;
  summary.append(make("b", "", others.length ? `${others.length + 1} notes. ` : "Note. "), first ?? "");
  list.append(...others.map((warning) => make("li", "", warning)));
  part("warnings").hidden = !first;
}

/** @param {Card[]} cards */
function showFigures(cards) {
  const rows = cards.map(({ name, text, before, counts, leaves_out: leavesOut, method, measured }) => {
    const bound = measured.error_bound === undefined ? "" : `, within ${format(measured.error_bound, measured.unit)}`;
    const quality = measured.quality + bound + (measured.reason ? `: ${measured.reason}` : "");
    const rest = [["Leaves out", leavesOut], ["Method", method], ["Quality", quality]].map(([term, words]) => make("div", "", make("b", "", `${term}: `), words));
    const figure = make("td", "figure", before ? `${before} → ${text}` : text);
    return make("tr", "", make("td", "code", name), figure, make("td", "text", make("details", "", make("summary", "", counts), ...rest)));
  });
  part("figures").append(make("div", "table", make("table", "", ...rows)));
}

/** @param {Run["sizes"]} sizes */
function showSizes(sizes) {
  const most = Math.max(...sizes.map((size) => size.allocations));
  const rows = sizes.map(({ up_to_bytes: bytes, allocations }) =>
    make("tr", "", make("td", "figure", `up to ${format(bytes, "bytes")}`), make("td", "", bar(0, allocations / most)), make("td", "figure", format(allocations, "count"))),
  );
  part("sizes").append(make("table", "", ...rows));
  part("sizes-section").hidden = !sizes.length;
}

/** @param {Page} page */
function showPage(page) {
  const [{ run }, cards] = [page, Object.fromEntries(page.metrics.map((card) => [card.name, card]))];
  const end = Math.max(cards.wall_time.measured.value ?? 0, (run?.timeline.at(-1)?.at_ns ?? 0) + 1);
  /** @type {PageReport} */
  const report = { ...page, stacks: page.stacks && new Stacks(page.stacks), cards, end };
  showOpening(page);
  showFigures(page.metrics);
  showSizes(run?.sizes ?? []);
  part("findings").append(...(run?.findings ?? []).map(tableSection));
  part("tables").append(...page.tables.filter((table) => table.rows.length).map(tableSection));
  const timeline = run?.timeline.length ? startTimeline(report, run) : null;
  const sites = report.stacks && startSites(report.stacks);
  const others = [
    startControls(report),
    report.stacks && startFlame(report.stacks),
    run && startFiles(report, run),
    run && run.processes.length > 1 && startProcesses(report, run),
    run && run.phases.names.length > 0 && !run.is_moment && startPhases(report, run),
  ];
  const show = () => {
    const selected = select(report);
    const layers = timeline?.(selected);
    sites?.(selected, layers);
    for (const other of others) if (other) other(selected);
  };
  for (const event of ["viewchange", "resize", "themechange"]) addEventListener(event, show);
  show();
}

offerThemes();
unpack().then((page) => {
  showPage(page);
  document.body.dataset.ready = "true";
});
