// Sortable tables, which make only the rows that are asked for.

const FIRST_ROWS = 25;
const MORE_ROWS = 200;
const BAR_COLUMNS = ["bytes", "executions", "weight", "share"];

const isText = (column) => column.unit === "text" || column.unit === "path";
const sortsUpwards = (column) => isText(column) || column.unit === "id";
const shownColumns = (table) =>
  table.columns.filter((column) => column.heading !== null && column.unit !== "error");

// A column may have `render`, which gives a row's cell its content.
function makeCell(column, row, barScale) {
  const value = row[column.key] === undefined ? null : row[column.key];
  const error = formats.error(row[column.errorKey]);
  const cell = element("td", {}, column.render ? column.render(row) : format(column.unit, value));
  if (isText(column)) cell.className = column.isSource ? "text source" : "text";
  if (value === null)
    cell.classList.add("unknown");
  else if (isText(column))
    cell.title = value;
  else if (!["id", "flag", "share"].includes(column.unit))
    cell.title = value.toLocaleString("en");
  if (value === 0 && column.unit !== "id") cell.classList.add("zero");
  if (error && !(value === 0 && row[column.errorKey] === 0)) cell.append(" ", element("small", {}, error));
  if (barScale) {
    cell.classList.add("bar");
    cell.style.setProperty("--fill", `${(100 * value) / barScale}%`);
  }
  return cell;
}

// What is not known comes last, either way.
function comparison(column, upwards) {
  return (left, right) => {
    const [a, b] = [left[column.key] ?? null, right[column.key] ?? null];
    if (a === null || b === null) return (a === null) - (b === null);
    return ((a > b) - (a < b)) * (upwards ? 1 : -1);
  };
}

class SortableTable {
  // Options: `order`, the key of the column to sort by; `limit`, the rows at first; `searchable`;
  // `className`; and `decorate`, which is given each <tr>, its row and the row before.
  constructor(columns, rows, options = {}) {
    const bar = BAR_COLUMNS.map((key) => columns.find((column) => column.key === key)).find(Boolean);
    Object.assign(
      this, {columns, rows: [...rows], bar, limit: FIRST_ROWS, search: "", searchable: true}, options
    );
    this.barScale = bar && largest(rows.map((row) => row[bar.key] || 0));
    this.headings = new Map(columns.map((column) => [column, this.makeHeading(column)]));
    this.body = element("tbody");
    this.tools = box("tools");

    const head = element("thead", {}, element("tr", {}, [...this.headings.values()]));
    const table = element("table", {className: this.className || ""}, head, this.body);
    const search = this.searchable && rows.length > this.limit && this.makeSearch();
    this.node = box("table", search, box("scroller", table), this.tools);
    this.sort(columns.find((column) => column.key === this.order) || bar || columns[0]);
  }

  makeHeading(column) {
    const button =
      column.heading && element("button", {type: "button", onclick: () => this.sort(column)}, column.heading);
    return element("th", {scope: "col", className: isText(column) ? "text" : ""}, button);
  }

  makeSearch() {
    const input = element("input", {type: "search", placeholder: "Filter", ariaLabel: "Filter the rows"});
    input.oninput = () => {
      this.search = input.value.toLowerCase();
      this.draw();
    };
    return input;
  }

  sort(column) {
    this.upwards = column === this.sorted ? !this.upwards : sortsUpwards(column);
    this.sorted = column;
    this.rows.sort(comparison(column, this.upwards));
    for (const heading of this.headings.values()) heading.removeAttribute("aria-sort");
    this.headings.get(column).setAttribute("aria-sort", this.upwards ? "ascending" : "descending");
    this.draw();
  }

  matches(row) {
    return this.columns.some(
      (column) => isText(column) && (row[column.key] || "").toLowerCase().includes(this.search)
    );
  }

  makeRow(row, before) {
    const line = element(
      "tr", {}, this.columns.map((column) => makeCell(column, row, column === this.bar && this.barScale))
    );
    if (this.decorate) this.decorate(line, row, before);
    return line;
  }

  showMore() {
    this.limit += MORE_ROWS;
    this.draw();
    this.tools.querySelector("button")?.focus({preventScroll: true});
  }

  draw() {
    const rows = this.search ? this.rows.filter((row) => this.matches(row)) : this.rows;
    this.body.replaceChildren(...rows.slice(0, this.limit).map((row, i) => this.makeRow(row, rows[i - 1])));
    this.tools.replaceChildren();
    if (rows.length === 0) this.tools.append("No rows.");
    if (rows.length > this.limit) {
      const more = element("button", {type: "button", onclick: () => this.showMore()}, "Show more");
      this.tools.append(more, `${this.limit} of ${rows.length} rows`);
    }
  }
}

// `renderers`: by the keys of columns. A column in which nothing is known is left out.
function showTable(table, rows = table.rows, renderers = {}, options = {}) {
  const isKnown = (column) =>
    rows.length === 0 || rows.some((row) => row[column.key] !== null && row[column.key] !== "");
  const known = shownColumns(table).filter(isKnown);
  const columns = known.map((column) => ({...column, render: renderers[column.key]}));
  return new SortableTable(columns, rows, options).node;
}
