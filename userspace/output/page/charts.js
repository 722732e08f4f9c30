// Charts in the page's colours. They are drawn once their view is in the document.

const SERIES_COLOURS = 7;
const pendingCharts = [];

const colourOf = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const seriesColour = (number) => colourOf(`series-${number === null ? "other" : number % SERIES_COLOURS}`);

function chartBox(description, configuration, height) {
  const canvas = element("canvas", {role: "img", ariaLabel: description});
  const frame = box("chart", canvas);
  if (height) frame.style.height = `${height}px`;
  pendingCharts.push([canvas, configuration]);
  return frame;
}

function drawCharts() {
  Object.values(Chart.instances).forEach((chart) => chart.destroy());
  Object.assign(Chart.defaults, {
    animation: false,
    maintainAspectRatio: false,
    color: colourOf("faint"),
    borderColor: colourOf("line"),
  });
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  Chart.defaults.plugins.legend.position = "bottom";
  Object.assign(Chart.defaults.plugins.legend.labels, {boxWidth: 10, boxHeight: 10});
  for (const [canvas, configuration] of pendingCharts.splice(0)) new Chart(canvas, configuration);
}

// A tick is a round number, and needs no trailing zeros.
const tickText = (unit, value) => format(unit, value).replace(/\.0+\b|(\.\d*[1-9])0+\b/, "$1");

function axis(unit, more = {}) {
  const ticks =
    {callback: (value) => tickText(unit, value), maxTicksLimit: 7, maxRotation: 0, includeBounds: false};
  if (unit === "count") ticks.precision = 0;
  return {type: "linear", min: 0, grid: {drawBorder: false}, ticks, ...more};
}

const timeAxis = () => axis("time", {max: recording.duration_ns});
const labelAxis = (more) => ({grid: {display: false}, ...more});

// Stacked, lying bars. `series`: each has a `label` and `values`, one for each of the `labels`.
function barChart(description, labels, series, unit, {height, onPick, max} = {}) {
  const dataset = ({label, values}, i) =>
    ({label, data: values, backgroundColor: seriesColour(i), maxBarThickness: 22});
  const datasets = series.map(dataset);
  const describe = (item) => `${item.dataset.label}: ${format(unit, item.raw)}`;
  const options = {
    indexAxis: "y",
    scales: {x: axis(unit, {stacked: true, max}), y: labelAxis({stacked: true, ticks: {autoSkip: false}})},
    plugins: {legend: {display: series.length > 1}, tooltip: {callbacks: {label: describe}}},
    onClick: (_, [item]) => item && onPick && setTimeout(() => onPick(item.index)),
  };
  const data = {labels: labels.map((label) => shortened(label, 24)), datasets};
  return chartBox(description, {type: "bar", data, options}, height || 80 + 28 * labels.length);
}
