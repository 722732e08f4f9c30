// The first view: totals, and regions by traffic.

const CHARTED_REGIONS = 8;
const TRUSTED_TICKS = 100;

function totalTiles() {
  const total = tableOf(overview, "total").rows[0] || {};
  const {bytes = null, instructions = null, read = null, written = null} = total;
  const error = (key) => formats.error(total[`${key} error`]);
  const remark = (key, otherwise) => (error(key) ? `${error(key)}, estimated` : otherwise);
  const perSecond = (value) =>
    (value === null || !recording.duration_ns ? null : (value * 1e9) / recording.duration_ns);
  const share = (value) => (bytes ? `${format("share", value / bytes)} of the bytes` : "");
  const ticks = recording.tick_hz ?
    `of CPU time; ${recording.ticks < TRUSTED_TICKS ? "only " : ""}${recording.ticks} ticks` :
    "no timer ticks were taken";
  return box(
    "tiles",
    tile(
      "Bytes",
      format("bytes", bytes),
      remark("bytes", `${format("rate", perSecond(bytes))} over the recording`)
    ),
    tile("Read", format("bytes", read), share(read)),
    tile("Written", format("bytes", written), share(written)),
    tile(
      "Instructions",
      format("count", instructions),
      remark("instructions", `${format("count", perSecond(instructions))} a second`)
    ),
    tile("Not counted", format("share", recording.uncounted_share ?? null), ticks),
  );
}

// `key` names the rows, and `routeOf` gives the address to which a click on one leads.
function trafficCard(key, explanation, rows, routeOf) {
  const moving = rows.filter((row) => row.bytes).sort((a, b) => b.bytes - a.bytes);
  const top = moving.slice(0, CHARTED_REGIONS);
  const series = ["read", "written"].map((label) => ({label, values: top.map((row) => row[label])}));
  const onPick = (i) => (location.hash = routeOf(top[i]).join("/"));
  if (top.length === 0) return null;
  return card(
    `${capitalised(key)}s by traffic`,
    `${top.length < moving.length ? `The ${top.length} largest. ` : ""}${explanation}`,
    barChart(
      `Bytes read and written by ${key}`, top.map((row) => row[key]), series, "bytes", {height: 260, onPick}
    ),
  );
}

// One region would be one bar, and its functions say more.
function trafficChart() {
  if (regions.length === 1)
    return trafficCard("function", "", functionsOf(regions[0]), (row) => ["code", 0, row.number]);
  return trafficCard(
    "region", "A region includes those nested in it.", regions, (row) => ["code", row.number]
  );
}

function regionTable() {
  const region = (row) => link(row.region, "code", row.number);
  return card(
    "Regions",
    "Choose one to see its functions and source lines.",
    showTable(tableOf(overview, "regions"), regions, {region})
  );
}

function overviewView(section) {
  const bandwidth = sectionNamed("bandwidth");
  const by = regions.length > 1 ? "region" : "thread";
  return [
    noticeList(sectionNamed("uncounted").notices.filter(isWarning)),
    totalTiles(),
    box("columns", trafficChart(), tableOf(bandwidth, "slices") && bandwidthCard(bandwidth, by, "all")),
    regionTable(),
    regions.length === 1 && functionTable(regions[0], CHARTED_REGIONS),
    noticeList(section.notices),
  ];
}

function uncountedView(section) {
  const functions = tableOf(section, "functions");
  const explanation = recording.modules === "all" ?
    "The kernel, code that could not be translated, and code that no sample reached." :
    "Code that was not built with dbmbpf-cc, has no counting twin, or that no sample reached.";
  return [
    noticeList(section.notices),
    functions.rows.length > 0 && card("Functions without counts", explanation, showTable(functions))
  ];
}
