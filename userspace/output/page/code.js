// From a region to its functions, and from a function to its lines.

const HOTTEST_LINES = 8;
const CONTEXT_LINES = 2;
const LISTING_ROWS = 150;
const SOURCE_TEXT = "source text";

function trail(...steps) {
  const parts = [link("Regions", "code"), ...steps].flatMap((step, i) => (i ? ["›", step] : [step]));
  return element("nav", {className: "trail", ariaLabel: "Where you are"}, parts);
}

const functionsOf = (region) =>
  tableOf(sectionNamed("code"), "functions").rows.filter((row) => row.in_region === region.number);

function functionTable(region, limit = FIRST_ROWS) {
  const table = tableOf(sectionNamed("code"), "functions");
  const name = (row) => (row.lines ? link(row.function, "code", region.number, row.number) : row.function);
  const explanation =
    "Each has its own instructions, with what was inlined into it. Choose one to see its lines.";
  return card(
    `Functions in ${region.region}`,
    explanation,
    showTable(table, functionsOf(region), {function: name}, {limit})
  );
}

// One file's counted lines, among their neighbours.
function listingRows(counted, text) {
  const rows = new Map();
  for (const {line} of counted.filter((row) => row.line)) {
    for (let near = line - CONTEXT_LINES; near <= line + CONTEXT_LINES; near++) {
      if (text.has(near)) rows.set(near, {line: near, isContext: true, [SOURCE_TEXT]: text.get(near)});
    }
  }
  for (const row of counted) {
    rows.set(
      row.line,
      {...row, [SOURCE_TEXT]: row.line ? text.get(row.line) : "(the compiler's own code, such as spills)"}
    );
  }
  return [...rows.values()];
}

function makeListing(table, rows) {
  const figure = (column) =>
    ({...column, render: (row) => (row.isContext ? "" : format(column.unit, row[column.key]))});
  const columns = [
    ...shownColumns(table).map(figure),
    {key: "line", heading: "line", unit: "id"},
    {key: SOURCE_TEXT, heading: "source", unit: "text", isSource: true, render: (row) => row[SOURCE_TEXT]},
  ];
  const decorate = (node, row, before) => {
    node.tabIndex = -1;
    node.classList.toggle("context", Boolean(row.isContext));
    node.classList.toggle("gap", Boolean(before) && Math.abs(row.line - before.line) > 1);
  };
  return new SortableTable(
    columns, rows, {order: "line", limit: LISTING_ROWS, searchable: false, className: "listing", decorate}
  );
}

function readFiles(section, lines) {
  const texts = groupBy(tableOf(section, "text").rows, (row) => row.in_file);
  const unknown = {
    name: "(unknown)",
    path: "(unknown)",
    remark: "This code has no line information. Build it with -g."
  };
  return [...groupBy(lines, (row) => row.in_file)].map(([number, counted]) => {
    const text = new Map((texts.get(number) || []).map((row) => [row.line, row.text]));
    const rows = number === null ? counted : listingRows(counted, text);
    const file = tableOf(section, "files").rows[number] || unknown;
    return {
      ...file,
      rows,
      bytes: sum(counted.map((row) => row.bytes)),
      listing: makeListing(tableOf(section, "lines"), rows)
    };
  });
}

function goToLine(listing, line) {
  const place = listing.rows.findIndex((row) => row.line === line);
  listing.limit = Math.max(listing.limit, place + FIRST_ROWS);
  listing.draw();
  listing.body.rows[place].scrollIntoView({block: "center"});
  listing.body.rows[place].focus();
}

function hottestLines(section, files) {
  const placed = (file, row) => ({...row, file, place: `${file.name}:${row.line}`});
  const all = files.flatMap((file) => file.rows.map((row) => placed(file, row)));
  const rows = all.filter((row) => !row.isContext);
  const jump = (row) => {
    const onclick = (event) => {
      event.preventDefault();
      goToLine(row.file.listing, row.line);
    };
    return element("a", {href: location.hash, onclick}, row.place);
  };
  const columns = [
    ...shownColumns(tableOf(section, "lines")),
    {key: "place", heading: "line", unit: "text", render: jump},
    {
      key: SOURCE_TEXT,
      heading: "source",
      unit: "text",
      isSource: true,
      render: (row) => (row[SOURCE_TEXT] || "").trim()
    },
  ];
  const table =
    new SortableTable(columns, rows, {limit: HOTTEST_LINES, searchable: false, className: "listing"});
  return card("Busiest lines", "Choose one to see it among its neighbours.", table.node);
}

function linesView(section, region, chosen) {
  const lines = tableOf(section, "lines").rows.filter((row) => row.in_function === chosen.number);
  const files = readFiles(section, lines).sort((a, b) => b.bytes - a.bytes);
  const leftOut = chosen.lines - lines.length;
  const {bytes = null, instructions = null, calls = null} = chosen;
  return [
    trail(link(region.region, "code", region.number), element("strong", {}, chosen.function)),
    box(
      "tiles",
      tile("Bytes", format("bytes", bytes), formats.error(chosen["bytes error"])),
      tile(
        "Of the region's bytes", format("share", region.bytes && bytes !== null ? bytes / region.bytes : null)
      ),
      tile("Instructions", format("count", instructions), formats.error(chosen["instructions error"])),
      calls > 0 && tile("Calls", format("count", calls)),
    ),
    leftOut > 0 &&
      warning(`This page leaves out the smallest ${leftOut} of this function's ${chosen.lines} lines.`),
    lines.length > 2 * HOTTEST_LINES && hottestLines(section, files),
    ...files.map(
      (file) => card(file.name, file.path, file.remark && warning(file.remark), file.listing.node)
    ),
  ];
}

function codeView(section, regionNumber, functionNumber) {
  const region = regions[regionNumber] || (regions.length === 1 && regions[0]);
  const chosen = tableOf(section, "functions").rows[functionNumber];
  if (region && chosen?.in_region === region.number) return linesView(section, region, chosen);
  const parts =
    region ? [trail(element("strong", {}, region.region)), functionTable(region)] : [regionTable()];
  return [...parts, noticeList(section.notices)];
}
