// Draws four charts for each row of `report`. Charts of one kind share their scale.
const grey = "#8792a2", ink = "#1d2733", blue = "#0072b2", sky = "#56b4e9", green = "#009e73", red = "#d0342c", amber = "#e69f00";
const cutColours = { overdue: red, overload: "#7b3294", latency: amber, probe: grey, target_breach: "#cc79a7", target_near: green };
const cutColour = cause => Object.hasOwn(cutColours, cause) ? cutColours[cause] : ink;

const count = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const millis = ms => ms < 1 ? count(ms * 1000) + " µs" : ms < 1000 ? count(ms) + " ms" : count(ms / 1000) + " s";
const length = report.rows[0].series.seconds.at(-1) ?? 0;
const [unit, unitSeconds] = length > 4 * 3600 ? ["h", 3600] : length > 300 ? ["min", 60] : ["s", 1];

const values = (...names) => report.rows.flatMap(row => names.flatMap(name => row.series[name])).filter(v => v > 0);
const most = list => list.reduce((a, b) => Math.max(a, b), 0);
const quantile = (list, q) => list.sort((a, b) => a - b)[Math.floor(q * (list.length - 1))] ?? 0;
const targets = [["P90", report.p90, sky], ["P99", report.p99, red]].filter(([, ms]) => ms > 0);
const latencies = [...values("p90_ms", "p99_ms"), ...targets.map(([, ms]) => ms)];
const topRate = 1.1 * (most(values("offered_per_second")) || 1);

const kinds = [
  {
    title: "Calls a second", format: count, range: [0, Math.max(topRate, 1.1 * Math.min(quantile(values("capacity_per_second"), 0.9), 3 * topRate))],
    lines: [
      { label: "offered", column: "offered_per_second", stroke: grey },
      { label: "goodput", column: "goodput_per_second", stroke: green, fill: green + "22" },
      { label: "capacity", column: "capacity_per_second", stroke: ink, dash: [5, 4], width: 1 },
    ],
  },
  {
    // An unprotected queue would flatten everything else, so it runs off the top.
    title: "Calls at once: limit and true capacity", format: count, cuts: true,
    range: [0, Math.max(2.5 * most(values("capacity_in_flight")), 1.3 * quantile(values("limit"), 0.9), 1)],
    lines: [
      { label: "in flight", column: "in_flight", stroke: grey, width: 1 },
      { label: "limit, if any", column: "limit", stroke: blue, width: 2 },
      { label: "capacity", column: "capacity_in_flight", stroke: ink, dash: [5, 4], width: 1 },
    ],
  },
  {
    title: "Latency of served calls (log scale)", format: millis, log: true,
    range: [(quantile(latencies, 0) || 1) / 2, (most(latencies) || 1) * 2],
    lines: [
      { label: "P90", column: "p90_ms", stroke: sky },
      { label: "P99", column: "p99_ms", stroke: blue },
      ...targets.map(([name, ms, stroke]) => ({ label: name + " target", constant: ms, stroke, dash: [5, 4], width: 1 })),
    ],
  },
  {
    title: "Calls not served, a second", format: count, range: [0, topRate],
    lines: [
      { label: "rejected at once", column: "rejected_per_second", stroke: amber, fill: amber + "22" },
      { label: "timed out", column: "timed_out_per_second", stroke: red, fill: red + "22" },
      ...values("failed_per_second").length ? [{ label: "failed", column: "failed_per_second", stroke: grey }] : [],
    ],
  },
];

function element(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

// Marks the intervals in which the limit was cut, with one strip for each cause.
function drawCuts(u, row, causes) {
  const { ctx, bbox } = u, size = 4 * devicePixelRatio;
  ctx.save();
  row.cuts.forEach((cuts, i) => cuts?.forEach(cause => {
    const x = u.valToPos(u.data[0][i], "x", true);
    if (x < bbox.left || x > bbox.left + bbox.width) return;
    ctx.fillStyle = cutColour(cause);
    ctx.fillRect(x - size / 2, bbox.top + causes.indexOf(cause) * (size + 1), size / 2, size);
  }));
  ctx.restore();
}

// Powers of ten and their triples, which label a log scale of any width legibly.
function logSplits(u, axis, low, high) {
  const steps = high / low > 300 ? [1] : high / low > 20 ? [1, 3] : [1, 2, 5], splits = [];
  for (let power = 10 ** Math.floor(Math.log10(low)); power < high; power *= 10) splits.push(...steps.map(s => s * power));
  return splits.filter(v => v >= low && v <= high);
}

function chart(box, row, kind, causes) {
  const times = row.series.seconds.map(s => s / unitSeconds);
  const axis = { stroke: "#566373", font: "11px system-ui, sans-serif", grid: { stroke: "#edf0f4", width: 1 }, ticks: { show: false } };
  const u = new uPlot({
    title: kind.title, width: box.clientWidth, height: 150, padding: [8, 14, 0, 0],
    legend: { markers: { dash: (u, i) => u.series[i].dash ? "dashed" : "solid" } },
    cursor: { y: false, sync: { key: "time" } },
    scales: { x: { time: false }, y: { distr: kind.log ? 3 : 1, range: () => kind.range } },
    axes: [
      { ...axis, size: 24, values: (_, ticks) => ticks.map(t => `${count(t)} ${unit}`) },
      { ...axis, size: 52, values: (_, ticks) => ticks.map(kind.format), ...kind.log && { splits: logSplits, filter: (_, splits) => splits } },
    ],
    series: [{}, ...kind.lines.map(line => ({ width: 1.5, value: (_, v) => v == null ? "" : kind.format(v), ...line }))],
    hooks: { draw: kind.cuts ? [u => drawCuts(u, row, causes)] : [] },
  }, [times, ...kind.lines.map(line => row.series[line.column] ?? times.map(() => line.constant))], box);
  new ResizeObserver(() => u.width !== box.clientWidth && u.setSize({ width: box.clientWidth, height: u.height })).observe(box);
}

for (const row of report.rows) {
  const section = element(document.querySelector("main"), "section");
  element(element(section, "h2", row.name), "small", row.summary);
  const grid = element(section, "div", "", "charts");
  const causes = [...new Set(row.cuts.flatMap(cuts => cuts ?? []))].sort();
  kinds.map(() => element(grid, "div")).forEach((box, i) => chart(box, row, kinds[i], causes));
  if (causes.length === 0) continue;
  const key = element(section, "p", "Why the limit was cut (marks along the top of its chart):", "cuts");
  for (const cause of causes) {
    const item = element(key, "span");
    element(item, "i").style.background = cutColour(cause);
    item.append(Object.hasOwn(report.reasons, cause) ? report.reasons[cause] : cause);
    key.append(" ");
  }
}
