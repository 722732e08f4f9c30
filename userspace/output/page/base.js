"use strict";
// The data, figures as text, and the plain parts of a page. Text only ever goes into text nodes.

const report = JSON.parse(document.getElementById("data").textContent);

const sectionNamed = (name) => report.sections.find((section) => section.name === name);

// Its rows are objects, by the columns' names or else their headings, and `number` is a row's place.
// An error belongs to the column before it.
function tableOf(section, name) {
  const table = section.tables.find((one) => one.name === name);
  if (!table || table.isRead) return table;
  table.columns.forEach((column, i) => {
    const before = table.columns[i - 1];
    column.key = column.name || column.heading || "note";
    if (column.key === "share" && column.name === null) column.heading = "CPU time";
    if (column.unit === "error") column.key = before.errorKey = `${before.key} error`;
  });
  table.rows = table.rows.map((cells, number) => {
    const row = {number};
    table.columns.forEach((column, i) => (row[column.key] = cells[i]));
    return row;
  });
  table.isRead = true;
  return table;
}

const overview = sectionNamed("overview");
const recording = tableOf(overview, "recording").rows[0];
const regions = tableOf(overview, "regions").rows;

const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

function groupBy(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(row);
  }
  return groups;
}

// Three digits and powers of 1000, as in the terminal.
function scaled(value, units) {
  let step = 0;
  for (; value >= 999.5 && step + 1 < units.length; step++) value /= 1000;
  const isWhole = value >= 99.95 || (step === 0 && Number.isInteger(value));
  return `${value.toFixed(isWhole ? 0 : value >= 9.995 ? 1 : 2)} ${units[step]}`.trim();
}

const PREFIXES = ["", "k", "M", "G", "T", "P", "E"];
const formats = {
  count: (value) => scaled(value, PREFIXES),
  bytes: (value) => scaled(value, PREFIXES.map((prefix) => `${prefix}B`)),
  rate: (value) => `${formats.bytes(value)}/s`,
  time: (value) => scaled(value, ["ns", "µs", "ms", "s"]),
  share: (value) => `${(100 * value).toFixed(1)}%`,
  // The report gives text for an error that is not known, or that a counted row does not have.
  error: (value) => (typeof value === "number" ? `±${formats.share(value)}` : value || ""),
  flag: (value) => (value ? "yes" : "no"),
};
const format = (unit, value) => (value === null ? "–" : (formats[unit] || String)(value));
const withError = (unit, row, key) =>
  `${format(unit, row[key])} ${formats.error(row[`${key} error`])}`.trim();

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const box = (className, ...children) => element("div", {className}, ...children);
const link = (text, ...route) => element("a", {href: `#${route.join("/")}`}, text);
const hint = (...text) => element("p", {className: "hint"}, ...text);
const warning = (text) => element("p", {className: "notice warning"}, text);

function card(title, explanation, ...children) {
  return element("section", {className: "card"}, element("h2", {}, title), hint(explanation), ...children);
}

function tile(label, figure, remark) {
  return box("tile", element("span", {}, label), element("strong", {}, figure), element("small", {}, remark));
}

const PLAIN_NOTICES = [
  "exact",
  "counted_exactly",
  "uncounted_time",
  "largest_uncounted",
  "rows_left_out",
  "summary",
  "prediction",
  "thinned"
];
const isWarning = (notice) => !PLAIN_NOTICES.includes(notice.kind);

function noticeList(notices) {
  const warnings = notices.filter(isWarning).map((notice) => warning(notice.text));
  const others =
    notices.filter((notice) => !isWarning(notice)).map((notice) => element("p", {}, notice.text));
  return notices.length > 0 && box("notices", warnings, others.length > 0 && box("notice", others));
}

// `options`: pairs of a value and its text. The choice goes into the address, so that Back undoes it.
function chooser(label, options, chosen, routeOf) {
  const select = element("select", {id: `choose-${label.toLowerCase()}`});
  for (const [value, text] of options)
    select.append(new Option(shortened(text, 80), value, false, value === chosen));
  select.onchange = () => (location.hash = routeOf(select.value).join("/"));
  return element("label", {}, label, select);
}

const regionOptions = (some) => some.map((region) => [String(region.number), region.region]);

function regionChooser(section, some, chosen) {
  return box(
    "controls",
    chooser("Region", regionOptions(some), String(chosen.number), (value) => [section.name, value])
  );
}
