// The instruction mix of a region, and how regions compare.

const TRANSFERS = ["cond", "jump", "indirect_jump", "call", "indirect_call", "return"];
const KINDS = [
  ["loads", ["loads"]],
  ["stores", ["stores"]],
  ["integer", ["integer_ops"]],
  ["floating point", ["float_ops"]],
  ["vector", ["vector_ops"]],
  ["conversions", ["conversion_ops"]],
  ["conditional branches", ["cond"]],
  ["other transfers", TRANSFERS.slice(1)],
];
const PLACES = [
  ["stack", ["stack_bytes"]],
  ["globals", ["global_bytes"]],
  ["through pointers", ["other_bytes"]],
  ["memcpy, memmove, memset", ["copy_read_bytes", "copy_written_bytes"]],
];

const amountOf = (region, keys) => sum(keys.map((key) => region[key]));

function kindsCard(region) {
  const values = KINDS.map(([, keys]) => amountOf(region, keys) / region.instructions);
  return card(
    `Instructions of ${region.region}`,
    `Per instruction, of ${
      withError("count", region, "instructions")}. One can load, compute and store, so these do not add up.`,
    barChart(
      "Kinds of instruction", KINDS.map(([label]) => label), [{label: "per instruction", values}], "share"
    ),
  );
}

function placesCard(region) {
  const all = [region, ...regions.filter((other) => other !== region)];
  const some = all.filter((one) => one.bytes).slice(0, CHARTED_REGIONS);
  const series =
    PLACES.map(([label, keys]) => ({label, values: some.map((one) => amountOf(one, keys) / one.bytes)}));
  return card(
    "Where the bytes go",
    "Shares of each region's bytes.",
    barChart(
      "Bytes by kind of memory", some.map((one) => one.region), series, "share", {max: 1, height: 304}
    ),
  );
}

function comparisonCard(counted) {
  const columns = [
    {key: "region", heading: "region", unit: "text", render: (row) => link(row.region, "mix", row.number)},
    {key: "instructions", heading: "instructions", unit: "count", errorKey: "instructions error"},
    ...KINDS.map(([label]) => ({key: label, heading: label, unit: "share"})),
  ];
  const shares = (region) =>
    KINDS.map(([label, keys]) => [label, amountOf(region, keys) / region.instructions]);
  const rows = counted.map((region) => ({...region, ...Object.fromEntries(shares(region))}));
  return card(
    "Regions compared", "Per instruction.", new SortableTable(columns, rows, {order: "instructions"}).node
  );
}

function mixView(section, regionNumber) {
  const ops = tableOf(section, "ops");
  if (!ops) return [noticeList(section.notices)];
  const counted = regions.filter((region) => region.instructions);
  const region = counted.find((one) => String(one.number) === regionNumber) || counted[0];
  const rows = ops.rows.filter((row) => row.in_region === region.number);
  return [
    regionChooser(section, counted, region),
    box("columns", kindsCard(region), placesCard(region)),
    counted.length > 1 && comparisonCard(counted),
    card(`Opcodes of ${region.region}`, "As linked.", showTable(ops, rows, {}, {order: "instructions"})),
    noticeList(section.notices),
  ];
}
