// Sortable tables, which show more rows on request.

/** @param {Cell} cell */
const sortKey = (cell) => (Array.isArray(cell) ? cell[0] : (cell ?? -Infinity));

/** @param {Cell} cell @param {[string, Unit]} column @returns {string | Node} */
function cellContent(cell, [title, unit]) {
  if (typeof cell === "number") return (title === "change" ? signed : format)(cell, unit);
  if (!Array.isArray(cell)) return cell ?? "–";
  return typeof cell[1] === "string" ? cell[1] : bar(cell[0], cell[1]);
}

/** @param {number} shown @param {number} all @param {(shown: number) => void} show */
function moreButton(shown, all, show) {
  const more = button("more", () => show(shown + Math.min(shown * 4, 1000)), `Show more of ${format(all, "count")} rows`);
  return Object.assign(more, { hidden: shown >= all, name: "more" });
}

/** Its button is there for the keyboard. Selecting its text is no click. @param {HTMLElement} row @param {() => void} action */
function onRowClick(row, action) {
  row.classList.add("pickable");
  row.onclick = () => {
    const marked = getSelection();
    if (!marked || marked.isCollapsed || !marked.containsNode(row, true)) action();
  };
}

class SortableTable {
  /** A row of a table with `pick` has its id after its cells. @param {((id: number) => void) | null} pick */
  constructor(pick = null) {
    this.element = make("div", "table");
    this.pick = pick;
    /** @type {Table} */
    this.table = { title: "", columns: [], rows: [] };
    this.shown = 10;
    this.chosen = -1;
    /** The title of a column, and whether it falls. Without one, the rows are as they came. @type {[string, boolean] | null} */
    this.order = null;
  }

  /** @param {Table} table @param {number} chosen */
  show(table, chosen = -1) {
    const isNew = table !== this.table;
    [this.table, this.chosen] = [table, chosen];
    if (isNew) this.sort();
    this.fill();
    return this.element;
  }

  sort() {
    const [title, falls] = this.order ?? [];
    const column = this.table.columns.findIndex(([other]) => other === title);
    if (column < 0) return;
    this.table.rows.sort((first, second) => {
      const [a, b] = [sortKey(first[column]), sortKey(second[column])];
      return (Number(a > b) - Number(a < b)) * (falls ? -1 : 1);
    });
  }

  fill() {
    const { columns, rows } = this.table;
    const kinds = columns.map(([, unit]) => (unit === "text" || unit === "span" ? unit : "figure"));
    const heads = columns.map(([title], column) => {
      const turn = () => {
        this.order = [title, this.order?.[0] === title ? !this.order[1] : kinds[column] === "figure"];
        this.sort();
        this.fill();
      };
      const head = make("th", kinds[column], Object.assign(button("plain", turn, title), { name: title }));
      if (this.order?.[0] === title) head.ariaSort = this.order[1] ? "descending" : "ascending";
      return head;
    });
    const visible = rows.slice(0, this.shown);
    const idOf = (/** @type {Cell[]} */ row) => Number(row[columns.length]);
    // What is selected stays in sight.
    if (this.chosen >= 0 && !visible.some((row) => idOf(row) === this.chosen)) visible.push(...rows.filter((row) => idOf(row) === this.chosen));
    const lines = visible.map((row) => {
      const cells = columns.map((column, at) => cellContent(row[at], column));
      if (this.pick) cells[0] = Object.assign(make("button", "plain", cells[0]), { name: `row ${idOf(row)}` });
      const line = make("tr", idOf(row) === this.chosen ? "chosen" : "", ...cells.map((cell, at) => make("td", kinds[at], cell)));
      if (this.pick) onRowClick(line, () => this.pick?.(idOf(row)));
      return line;
    });
    const more = moreButton(this.shown, rows.length, (shown) => {
      this.shown = shown;
      this.fill();
    });
    refill(this.element, make("table", "", make("thead", "", make("tr", "", ...heads)), make("tbody", "", ...lines)), more);
  }
}

/** @param {Table} table */
const tableSection = (table) => make("section", "", make("h2", "", table.title), new SortableTable().show(table));
