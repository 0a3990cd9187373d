// Sortable tables, which show more rows on request.

/** @param {Cell} cell */
const sortKey = (cell) => (Array.isArray(cell) ? cell[0] : (cell ?? -Infinity));

/** @param {Cell} cell @param {[string, Unit]} column */
function cellText(cell, [title, unit]) {
  if (typeof cell === "number") return (title === "change" ? signed : format)(cell, unit);
  return Array.isArray(cell) ? cell[1] : (cell ?? "–");
}

/** @param {Table} table */
function sortableTable({ columns, rows }) {
  const [body, more] = [make("tbody", ""), make("button", "more")];
  let shown = 10;
  /** @param {number} column */
  const kind = (column) => (columns[column][1] === "text" ? "text" : "figure");
  const fill = () => {
    /** @param {Cell[]} row */
    const line = (row) => make("tr", "", ...row.map((cell, at) => make("td", kind(at), cellText(cell, columns[at]))));
    body.replaceChildren(...rows.slice(0, shown).map(line));
    more.hidden = shown >= rows.length;
    more.textContent = `Show more of ${format(rows.length, "count")} rows`;
  };
  /** @param {number} column */
  const sort = (column) => {
    const was = heads[column].ariaSort;
    const down = was ? was === "ascending" : kind(column) === "figure";
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[column].ariaSort = down ? "descending" : "ascending";
    rows.sort((first, second) => {
      const [a, b] = [sortKey(first[column]), sortKey(second[column])];
      return (Number(a > b) - Number(a < b)) * (down ? -1 : 1);
    });
    fill();
  };
  const heads = columns.map(([title], column) => {
    const button = make("button", "", title);
    button.onclick = () => sort(column);
    return make("th", kind(column), button);
  });
  more.onclick = () => {
    shown += Math.min(shown * 4, 2000);
    fill();
  };
  // Changes come largest first, in either direction.
  if (columns[0][0] === "change") fill();
  else sort(0);
  return make("div", "table", make("table", "", make("thead", "", make("tr", "", ...heads)), body), more);
}
