// The views that have time in them: bandwidth, latency and phases.

const WHOLE_PROCESS = "(all)";

const threadName = (thread) => `${thread.name || "thread"} ${thread.thread}`;
const regionSeriesName = (region) => (region.region === WHOLE_PROCESS ? "(outside regions)" : region.region);

// A stack must add up, so it counts bytes in their innermost region, unless it is of one region.
function bandwidthSeries(section, by, only) {
  const other = by === "region" ? "thread" : "region";
  const names =
    by === "region" ? regions.map(regionSeriesName) : tableOf(section, "threads").rows.map(threadName);
  const {slices, slice_ns} = tableOf(section, "scale").rows[0];
  const measure = by === "thread" && only !== "all" ? "bytes" : "self_bytes";
  const isChosen = (row) => only === "all" || String(row[`in_${other}`]) === only;
  const rows = tableOf(section, "slices").rows.filter((row) => row[measure] > 0 && isChosen(row));
  const total = (some) => sum(some.map((row) => row[measure]));
  const own = groupBy(rows, (row) => row[`in_${by}`]);
  own.delete(null);
  const named =
    [...own.keys()].sort((a, b) => total(own.get(b)) - total(own.get(a))).slice(0, SERIES_COLOURS);
  const groups = groupBy(rows, (row) => (named.includes(row[`in_${by}`]) ? row[`in_${by}`] : null));
  return [...named, null].filter((number) => groups.has(number)).map((number, i) => {
    const rates = new Array(slices).fill(0);
    for (const row of groups.get(number)) rates[row.slice] += (row[measure] * 1e9) / slice_ns;
    return {
      label: number === null ? `other ${by}s` : shortened(names[number], 32),
      data: [...rates, rates[slices - 1]].map((y, slice) => ({x: slice * slice_ns, y})),
      backgroundColor: seriesColour(number === null ? null : i),
      fill: i ? "-1" : "origin",
    };
  });
}

function bandwidthCard(section, by, only) {
  const {slice_ns, reading_ns} = tableOf(section, "scale").rows[0];
  const callbacks = {
    title: ([item]) => item && `At ${format("time", item.parsed.x)}`,
    label: (item) => `${item.dataset.label}: ${format("rate", item.raw.y)}`,
  };
  const options = {
    elements: {point: {radius: 0, hoverRadius: 0}, line: {borderWidth: 0, stepped: true}},
    interaction: {mode: "index", intersect: false},
    scales: {x: timeAxis(), y: axis("rate", {stacked: true})},
    plugins: {tooltip: {callbacks}},
  };
  const title = `Bandwidth by ${by}`;
  const step = format("time", Math.max(slice_ns, reading_ns));
  return card(
    title,
    `Per second of wall time, averaged over about ${step}${
      by === "region" ? ", in the innermost region" : ""}.`,
    chartBox(
      `${title} over time`, {type: "line", data: {datasets: bandwidthSeries(section, by, only)}, options}
    ),
  );
}

function bandwidthCharts(section, thread, region) {
  const slices = tableOf(section, "slices").rows;
  const charted = (rows, key) => {
    const numbers = new Set(slices.map((row) => row[key]));
    return rows.filter((row) => numbers.has(row.number));
  };
  const chartedThreads = charted(tableOf(section, "threads").rows, "in_thread");
  const threads = chartedThreads.map((row) => [String(row.number), threadName(row)]);
  const byRegion = bandwidthCard(section, "region", thread);
  const byThread = bandwidthCard(section, "thread", region);
  const choose = (label, options, chosen, routeOf) =>
    box("controls", chooser(label, [["all", "all"], ...options], chosen, routeOf));
  byRegion.append(choose("Thread", threads, thread, (value) => [section.name, value, region]));
  byThread.append(choose(
    "Region", regionOptions(charted(regions, "in_region")), region, (value) => [section.name, thread, value]
  ));
  return [byRegion, byThread];
}

function bandwidthView(section, thread = "all", region = "all") {
  return [
    noticeList(section.notices),
    ...(tableOf(section, "slices") ? bandwidthCharts(section, thread, region) : []),
    card("Threads", "Everything that each counted.", showTable(tableOf(section, "threads"))),
    card(
      "Regions in each thread",
      "Bandwidth here is per second spent in the region.",
      showTable(tableOf(section, "pairs"))
    ),
  ];
}

const HISTOGRAMS = 8;

function histogramCard(region, bars) {
  const callbacks = {
    title: ([item]) =>
      `${format("time", bars[item.dataIndex].from_ns)} to ${format("time", bars[item.dataIndex].to_ns)}`,
    label: (item) => `${item.raw.toLocaleString("en")} executions`,
  };
  const colour = (bar) => seriesColour(bar.from_ns > region.p99 ? 1 : 0);
  const data = {
    labels: bars.map((bar) => format("time", bar.from_ns)),
    datasets: [
      {
        data: bars.map((bar) => bar.executions || null),
        backgroundColor: bars.map(colour),
        categoryPercentage: 1,
        maxBarThickness: 60,
        minBarLength: 3,
      },
    ],
  };
  const options = {
    interaction: {mode: "index", intersect: false},
    scales: {x: labelAxis({ticks: {maxTicksLimit: 7, maxRotation: 0}}), y: axis("count")},
    plugins: {legend: {display: false}, tooltip: {callbacks, filter: (item) => item.raw !== null}},
  };
  const executions = format("count", sum(bars.map((bar) => bar.executions)));
  return card(
    region.region,
    `${executions} finished · p50 ${format("time", region.p50)} · p99 ${format("time", region.p99)}`,
    chartBox(`Latencies of ${region.region}`, {type: "bar", data, options}, 200),
  );
}

function latencyView(section, chosen = "all") {
  const bars = groupBy(tableOf(section, "bars").rows, (row) => row.in_region);
  const timed = regions.filter((region) => bars.has(region.number));
  const shown = bars.has(Number(chosen)) ? [regions[chosen]] : timed.slice(0, HISTOGRAMS);
  const options = [
    ["all", timed.length > HISTOGRAMS ? `the ${HISTOGRAMS} with most bytes` : "all"],
    ...regionOptions(timed)
  ];
  if (timed.length === 0) return [noticeList(section.notices)];
  return [
    box(
      "controls",
      chooser("Region", options, chosen, (value) => [section.name, value]),
      element(
        "span",
        {className: "unknown"},
        "Executions by wall time, on a logarithmic scale. Orange bars lie above p99."
      ),
    ),
    box("columns", shown.map((region) => histogramCard(region, bars.get(region.number)))),
  ];
}

function phaseChart(phases, stripes) {
  const labels = phases.map((phase) => `${phase.phase}: ${shortened(phase.demangled, 24)}`);
  const dataset = {
    data: stripes.map((stripe) => ({x: [stripe.start_ns, stripe.end_ns], y: labels[stripe.phase]})),
    backgroundColor: stripes.map((stripe) => seriesColour(stripe.phase)),
    grouped: false,
    maxBarThickness: 22,
  };
  const label = (item) => item.raw.x.map((time) => format("time", time)).join(" to ");
  const options = {
    indexAxis: "y",
    scales: {x: timeAxis(), y: {ticks: {autoSkip: false}}},
    plugins: {legend: {display: false}, tooltip: {callbacks: {label}}},
  };
  return chartBox(
    "Phases over time", {type: "bar", data: {labels, datasets: [dataset]}, options}, 60 + 22 * phases.length
  );
}

function phasesView(section) {
  const phases = tableOf(section, "phases");
  if (!phases) return [noticeList(section.notices)];
  return [
    noticeList(section.notices),
    card(
      "When each phase ran",
      "Intervals that run the same code are one phase, named here by its hottest function.",
      phaseChart(phases.rows, tableOf(section, "stripes").rows),
    ),
    card(
      "Simulation points",
      "One interval stands for each phase; dbmbpf simpoint writes them for a simulator.",
      showTable(phases)
    ),
    card(
      "Prediction",
      "What the weighted points say of the whole run.",
      showTable(tableOf(section, "prediction"), undefined, {}, {order: "metric"})
    ),
  ];
}
