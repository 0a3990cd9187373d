// The table of sites: a row for each line of own code, which opens to its stacks.

/** It starts with so many of the largest rows of own code, and with the others that have this share of the largest one. */
const OWN_ROWS = 5;
const NOTABLE_SHARE = 0.1;
/** A row is described by at most so many of its stacks. */
const COMPARED_STACKS = 200;

/** Each row's sums and its largest site, with the rows that have anything in their order. @param {Stacks} stacks @param {Selected} selected */
function sumRows(stacks, { found, values, before, requested, isGrowth }) {
  const [value, earlier, asked, rank, most] = Array.from({ length: 5 }, () => new Float64Array(stacks.rowCount));
  const [largest, rows] = [new Int32Array(stacks.rowCount).fill(-1), /** @type {number[]} */ ([])];
  for (const site of found) {
    const [row, weight] = [stacks.rows[site], Math.abs(values[site] - (before ? before[site] : 0))];
    if (largest[row] < 0) rows.push(row);
    if (largest[row] < 0 || weight > most[row]) [largest[row], most[row]] = [site, weight];
    value[row] += values[site];
    earlier[row] += before ? before[site] : 0;
    asked[row] += requested ? requested[site] : 0;
  }
  for (const row of rows) rank[row] = before && !isGrowth ? Math.abs(value[row] - earlier[row]) : value[row] - earlier[row];
  const kept = rows.filter((row) => rank[row] > 0 || (asked[row] && !before));
  return { rows: kept.sort((a, b) => rank[b] - rank[a] || asked[b] - asked[a]), value, earlier, asked, rank, largest };
}

/** A row's stacks, one at a time, beside the source. @param {Stacks} stacks @param {Selected} selected @param {number[]} sites */
function openedRow(stacks, selected, sites) {
  const amount = (/** @type {number} */ site) => selected.values[site] - (selected.before ? selected.before[site] : 0);
  sites.sort((a, b) => Math.abs(amount(b)) - Math.abs(amount(a)));
  const [stackPane, sourcePane] = [make("div", ""), make("div", "")];
  /** @param {number} index */
  function show(index) {
    const site = sites[index];
    const items = stacks.framesOf(site).map((frame) => {
      const [text, , isOwn, , place] = stacks.frames[frame];
      const name = lineOf(stacks, frame) === undefined ? text : button("plain", () => showSource(sourcePane, stacks, selected, frame), text);
      const item = make("li", isOwn ? "own" : "", name, " ", make("small", "", meaningOf(stacks.frames[frame])));
      return Object.assign(item, { title: place ? stacks.data.paths[place[0]] : "" });
    });
    const steps = [-1, 1].map((step) => {
      const name = step < 0 ? "larger" : "smaller";
      return Object.assign(button("", () => show(index + step), name), { name, disabled: !(index + step in sites), hidden: sites.length < 2 });
    });
    const owner = stacks.data.owners[stacks.data.site_owners[site]]?.[1];
    const figure = (selected.before ? signed : format)(amount(site), selected.unit);
    const title = `Stack ${index + 1} of ${format(sites.length, "count")}, innermost first: ${figure}${owner ? ` in ${owner}` : ""} `;
    refill(stackPane, make("small", "", title, steps[0], " ", steps[1]), Object.assign(make("ol", "code", ...items), { tabIndex: 0 }));
  }
  show(0);
  const head = stacks.heads[sites[0]];
  sourcePane.hidden = !stacks.data.sources.some(Boolean);
  // It scrolls to its line, which needs its place in the page.
  if (lineOf(stacks, head) !== undefined) queueMicrotask(() => showSource(sourcePane, stacks, selected, head));
  return make("tr", "opened", Object.assign(make("td", "", make("div", "", stackPane, sourcePane)), { colSpan: 5 }));
}

/** What a row calls and who calls it, for most of its bytes. @param {Stacks} stacks @param {Selected} selected @param {number[]} sites */
function chainOf(stacks, { values, before }, sites) {
  const weigh = (/** @type {number} */ site) => Math.abs(values[site] - (before ? before[site] : 0));
  const [whole, text] = [sites.reduce((sum, site) => sum + weigh(site), 0), (/** @type {number} */ frame) => stacks.frames[frame][0]];
  /** @type {Map<string, number>} */
  const chains = new Map();
  const large = sites.length > COMPARED_STACKS ? sites.filter((site) => weigh(site) * COMPARED_STACKS > whole) : sites;
  for (const site of large.length ? large : sites.slice(0, COMPARED_STACKS)) {
    const { beneath, leaves, callers } = stacks.nameOf(site);
    const chain = [...[...beneath, ...leaves.map(text)].map((frame) => `→ ${frame}`), ...callers.slice(0, 3).map((frame) => `← ${text(frame)}`)].join(" ");
    chains.set(chain, (chains.get(chain) ?? 0) + weigh(site));
  }
  const [chain, weight] = [...chains].reduce((most, other) => (other[1] > most[1] ? other : most));
  return chain && (chains.size > 1 || sites.length > COMPARED_STACKS) && weight < whole * 0.9 ? `${sites.length > COMPARED_STACKS ? "≥" : ""}${Math.floor((100 * weight) / whole)}% of it ${chain}` : chain;
}

/** @param {Stacks} stacks @param {number} site Its largest. @param {number} row @param {string} chain */
function siteCell(stacks, site, row, chain) {
  const [{ head, leaves }, isOpen] = [stacks.nameOf(site), state.open === String(row)];
  const text = (/** @type {number} */ frame) => stacks.frames[frame][0];
  const program = stacks.hasPrograms && site !== stacks.rest ? [make("small", "", ` ${text(stacks.programOf(site))}`)] : [];
  const name = make("button", "plain", make("span", stacks.areOwn[head] ? "own" : "", text(head)), ...program);
  Object.assign(name, { name: `row ${row}`, ariaExpanded: String(isOpen) });
  const meaning = [...leaves, head].map((frame) => meaningOf(stacks.frames[frame])).find(Boolean) ?? "";
  const line = lineOf(stacks, head)?.trim();
  const below = make("div", "beneath", ...(line ? [make("code", "", line)] : []), chain || meaning);
  return make("td", "site text", name, Object.assign(below, { title: meaning }));
}

/** The rows that are shown before any more are asked for. @param {Stacks} stacks @param {ReturnType<typeof sumRows>} sums */
function firstRows(stacks, { rows, largest, rank }) {
  const own = rows.filter((row) => stacks.areOwn[stacks.heads[largest[row]]]).slice(0, OWN_ROWS);
  const others = rows.slice(0, OWN_ROWS).filter((row) => own.length < OWN_ROWS || rank[row] >= rank[rows[0]] * NOTABLE_SHARE);
  return [...own, ...others];
}

/** @param {Stacks} stacks @returns {(selected: Selected, layers: Layers | undefined) => void} It shows the selection. */
function startSites(stacks) {
  let asked = 0;
  return function show(selected, layers) {
    const { unit, before, requested, values, ofProcess, view } = selected;
    const sums = sumRows(stacks, selected);
    const [total, [open]] = [sumOver(values, ofProcess), numbersIn(state.open)];
    const wanted = new Set([...firstRows(stacks, sums), ...sums.rows.slice(0, asked), open]);
    const members = new Map(sums.rows.filter((row) => wanted.has(row)).map((row) => [row, /** @type {number[]} */ ([])]));
    for (const site of selected.found) members.get(stacks.rows[site])?.push(site);
    const lines = [...members].flatMap(([row, sites]) => {
      const change = sums.value[row] - sums.earlier[row];
      const figures = before
        ? [make("b", change > 0 ? "grew" : "shrank", signed(change, unit)), format(sums.earlier[row], unit), format(sums.value[row], unit)]
        : [make("b", "", format(change, unit)), percent(change, total), ...(requested ? [sums.asked[row] ? format(sums.asked[row], unit) : ""] : [])];
      const shade = layers?.rows.length ? (layers.colours[layers.rows.indexOf(row)] ?? "other") : "c0";
      const cells = figures.map((figure, at) => make("td", at ? "figure minor" : "figure", figure));
      const size = make("td", "span", bar(0, sums.rank[row] / (sums.rank[sums.rows[0]] || 1), change < 0 ? "c1" : shade));
      const line = make("tr", "", siteCell(stacks, sums.largest[row], row, chainOf(stacks, selected, sites)), size, ...cells);
      onRowClick(line, () => update({ open: row === open ? "" : String(row) }, true));
      return row === open ? [line, openedRow(stacks, selected, sites)] : [line];
    });
    const first = requested || view === "files" ? "resident" : unit === "count" ? "count" : "size";
    const titles = before ? ["change", "before", "after"] : [first, "share", ...(requested ? ["requested"] : [])];
    const heads = [make("th", "", stacks.hasOwn ? "your code → what it calls ← its callers" : "site ← its callers"), make("th", "span")];
    heads.push(...titles.map((title, at) => make("th", at ? "figure minor" : "figure", title)));
    const more = moreButton(members.size, sums.rows.length, (shown) => {
      asked = shown;
      show(selected, layers);
    });
    const table = make("table", "", make("thead", "", make("tr", "", ...heads)), make("tbody", "", ...lines));
    refill(part("sites"), ...(lines.length ? [table, more] : before && !selected.isGrowth && selected.found.length ? [make("p", "faint", "No line has changed.")] : []));
  };
}
