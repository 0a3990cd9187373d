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

/** @param {Card} card */
function definitionOf({ name, counts, leaves_out: leavesOut, method, measured }) {
  const bound = measured.error_bound === undefined ? "" : `, within ${format(measured.error_bound, measured.unit)}`;
  const quality = measured.quality + bound + (measured.reason ? `: ${measured.reason}` : "");
  const rows = [[name, counts], ["Leaves out", leavesOut], ["Method", method], ["Quality", quality]];
  return rows.flatMap(([term, text]) => [make("dt", "", term), make("dd", "", text)]);
}

/** @param {Card[]} cards */
function showCards(cards) {
  const buttons = cards.map((card) => {
    const button = make("button", "card", make("small", "", card.name), make(card.measured.value === null ? "small" : "b", "", card.text));
    if (card.before) button.append(make("small", "", `was ${card.before}`));
    button.title = "What this counts, and how far it can be trusted";
    button.ariaExpanded = "false";
    button.onclick = () => {
      const opens = button.ariaExpanded === "false";
      buttons.forEach((other) => (other.ariaExpanded = String(opens && other === button)));
      part("definition").hidden = !opens;
      part("definition").replaceChildren(...definitionOf(card));
    };
    return button;
  });
  part("cards").append(...buttons);
}

/** @param {Table} table */
const tableSection = (table) => make("section", "", make("h2", "", table.title), sortableTable(table));

/** @param {Page} page */
function showPage(page) {
  const cards = Object.fromEntries(page.metrics.map((card) => [card.name, card]));
  part("headline").textContent = page.headline;
  part("lines").append(...page.lines.map((line) => make("p", "", line)));
  part("warnings").append(...page.warnings.map((warning) => make("li", "", warning)));
  showCards(page.metrics);
  if (page.timeline.length) showTimeline(page.timeline, cards);
  if (page.stacks) showFlame(page.stacks);
  if (page.spans.length > 1) showSpans(page.spans, cards.wall_time.measured.value || 1);
  if (page.leaks) part("leaks").append(tableSection(page.leaks));
  part("tables").append(...page.tables.filter((table) => table.rows.length).map(tableSection));
  if (page.sizes.length) showSizes(page.sizes);
}

offerThemes();
unpack().then((page) => {
  showPage(page);
  document.body.dataset.ready = "true";
});
