// Charts of intervals over one time axis, which zoom and hover together.
//
// A line is { label, colour, ends, values }: values[i] holds from ends[i-1] to ends[i],
// in seconds. One with `tipOnly` is given on hover, and not drawn. A `pale` one
// still shows under another that runs the same way.

const colourOf = name => getComputedStyle(document.documentElement).getPropertyValue("--" + name).trim();
const largest = list => list.reduce((a, b) => Math.max(a, b), 0);
const count = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const millis = ms => ms < 1 ? count(ms * 1000) + " µs" : ms < 1000 ? count(ms) + " ms" : count(ms / 1000) + " s";

function element(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

// Writes a time as 1h2m3.5s, with enough decimals to tell it from one that is `step` away.
function clock(seconds, step = 1) {
  const scale = 10 ** Math.max(Math.ceil(-Math.log10(step) - 1e-9), 0), ticks = Math.round(seconds * scale);
  const parts = [[Math.floor(ticks / scale / 3600), "h"], [Math.floor(ticks / scale / 60) % 60, "m"], [ticks % (60 * scale) / scale, "s"]];
  return parts.filter(([n]) => n > 0).map(part => part.join("")).join("") || "0s";
}

const interval = report.rows[report.subject].series.interval_seconds?.[0] ?? 1;
const whole = [0, largest(report.rows.map(row => row.series.seconds?.at(-1) ?? 1))];
const tip = document.getElementById("tip");
const charts = new Set();
let view = whole;

// Shows the times from `from` to `to` on every chart, as nearly as they fit.
function zoom(from, to) {
  const width = Math.min(Math.max(to - from, 4 * interval), whole[1]);
  const start = Math.min(Math.max((from + to - width) / 2, 0), whole[1] - width);
  view = [start, start + width];
  charts.forEach(u => u.setScale("x", { min: view[0], max: view[1] }));
  const all = width === whole[1], lasts = interval < 1 ? millis(1000 * interval) : clock(interval, 0.1);
  document.getElementById("view").textContent = `Each point is ${lasts} long. ` +
    (all ? "Point at a chart for its figures. Drag across it to zoom." : `Showing ${clock(view[0], interval / 10)} to ${clock(view[1], interval / 10)}.`);
  document.getElementById("reset").disabled = document.getElementById("zoom-out").disabled = all;
}

function zoomBy(factor) {
  const middle = (view[0] + view[1]) / 2, half = (view[1] - view[0]) / 2 * factor;
  zoom(middle - half, middle + half);
}

const indexAt = (ends, time) => ends.findIndex(end => end >= time);

// Gives each interval a point at both ends, so that it is drawn as a level step.
function steps(lines) {
  const ends = [...new Set(lines.flatMap(line => line.ends))].sort((a, b) => a - b);
  const level = line => ends.flatMap(end => Array(2).fill(line.values[indexAt(line.ends, end)] ?? null));
  return [ends.flatMap((end, i) => [ends[i - 1] ?? 0, end]), ...lines.map(level)];
}

// Powers of ten and their triples, which label a log scale of any width legibly.
function logSplits(u, axis, low, high) {
  const steps = high / low > 300 ? [1] : high / low > 20 ? [1, 3] : [1, 2, 5], splits = [];
  for (let power = 10 ** Math.floor(Math.log10(low)); power < high; power *= 10) splits.push(...steps.map(s => s * power));
  return splits.filter(v => v >= low && v <= high);
}

const timeSteps = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30,
  ...[1, 2, 5, 10, 15, 30].map(m => 60 * m), ...[1, 2, 3, 6, 12, 24, 48, 120, 240, 480, 1200, 2400, 4800].map(h => 3600 * h)];

// Runs `draw` within a chart's width, with a function from time to x.
function painter(draw) {
  return u => {
    const { ctx, bbox } = u;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, 0, bbox.width, bbox.top + bbox.height);
    ctx.clip();
    draw(ctx, bbox, time => u.valToPos(time, "x", true), devicePixelRatio, u);
    ctx.restore();
  };
}

const phases = (report.phases ?? []).map((p, i, all) => ({ ...p, label: p.load ? `${p.name}: ${p.load}` : p.name, end: all[i + 1]?.start ?? whole[1] }));

const drawBackground = spec => painter((ctx, box, x, px) => {
  ctx.fillStyle = colourOf("red") + "22";
  spec.full?.forEach(([from, to]) => ctx.fillRect(x(from), box.top, x(to) - x(from), box.height));
  ctx.font = `${11 * px}px system-ui, sans-serif`;
  ctx.textAlign = "left";
  ctx.textBaseline = "top";
  for (const phase of phases) {
    const left = Math.max(x(phase.start), box.left), room = Math.min(x(phase.end), box.left + box.width) - left;
    ctx.fillStyle = colourOf("grey") + "88";
    if (phase.start > 0) ctx.fillRect(x(phase.start), 2 * px, px, box.top + box.height);
    ctx.fillStyle = colourOf("quiet");
    ctx.fillText([phase.label, phase.name].find(text => ctx.measureText(text).width + 6 * px < room) ?? "", left + 4 * px, 3 * px);
  }
});

const drawMarks = (spec, lines) => painter((ctx, box, x, px, u) => {
  for (const line of lines) { // a value with no neighbour would be too short a step to see
    ctx.fillStyle = colourOf(line.colour);
    line.values.forEach((value, i) => {
      if (value == null || line.values[i - 1] != null || line.values[i + 1] != null) return;
      ctx.beginPath();
      ctx.arc(x(((line.ends[i - 1] ?? 0) + line.ends[i]) / 2), u.valToPos(value, "y", true), 2.5 * px, 0, 2 * Math.PI);
      ctx.fill();
    });
  }
  for (const mark of spec.marks ?? []) {
    ctx.fillStyle = colourOf(mark.colour);
    ctx.fillRect(x(mark.time) - px, box.top, 2 * px, mark.size * px);
  }
});

function swatch(parent, { colour, dash }) {
  Object.assign(element(parent, "i").style, { borderColor: `var(--${colour})`, borderTopStyle: dash ? "dashed" : "solid" });
}

function showTip(spec, time, event) {
  const { ends } = spec.lines[0], i = indexAt(ends, time);
  if (i < 0) return hideTip();
  const from = ends[i - 1] ?? 0, middle = (from + ends[i]) / 2;
  const phase = middle > report.length ? { label: "after the last call arrived" } : phases.find(p => middle < p.end);
  tip.replaceChildren();
  element(element(tip, "p"), "strong", `${clock(from, interval / 10)} to ${clock(ends[i], interval / 10)}` + (phase ? `, ${phase.label}` : ""));
  for (const line of spec.lines) {
    const value = line.values[indexAt(line.ends, time)], row = element(tip, "p");
    swatch(row, line.tipOnly ? { colour: "panel" } : line);
    row.append(line.label);
    element(row, "b", value == null ? "none" : (line.format ?? spec.format ?? count)(value));
  }
  spec.why?.(i, ends[i]).forEach(text => element(tip, "p", text, "why"));
  tip.hidden = false;
  const { width, height } = tip.getBoundingClientRect(), { clientX: x, clientY: y } = event, page = document.documentElement;
  tip.style.left = Math.max(x + 16 + width < page.clientWidth ? x + 16 : x - 16 - width, 4) + "px";
  tip.style.top = Math.max(Math.min(y + 16, innerHeight - height - 4), 4) + "px";
  charts.forEach(u => Object.assign(u.hair, { hidden: false }).style.left = u.valToPos(time, "x") + "px");
}

function hideTip() {
  tip.hidden = true;
  charts.forEach(u => u.hair.hidden = true);
}

// The pointer is captured, so a drag that leaves the chart stops at its edge.
function listen(u, spec) {
  const brush = Object.assign(element(u.over, "div", "", "brush"), { hidden: true }), minDrag = 6;
  const xOf = event => Math.min(Math.max(event.clientX - u.over.getBoundingClientRect().left, 0), u.over.clientWidth);
  const endDrag = () => { start = null; brush.hidden = true; };
  let start = null;
  u.hair = Object.assign(element(u.over, "div", "", "hair"), { hidden: true });
  u.over.onpointermove = event => {
    const x = xOf(event);
    showTip(spec, u.posToVal(x, "x"), event);
    if (start == null) return;
    Object.assign(Object.assign(brush, { hidden: false }).style, { left: Math.min(x, start) + "px", width: Math.abs(x - start) + "px" });
  };
  u.over.onpointerdown = event => {
    if (event.button !== 0) return;
    start = xOf(event);
    u.over.setPointerCapture(event.pointerId);
    u.over.onpointermove(event);
  };
  u.over.onpointerup = event => {
    const x = xOf(event);
    if (start != null && Math.abs(x - start) >= minDrag) {
      zoom(u.posToVal(Math.min(x, start), "x"), u.posToVal(Math.max(x, start), "x"));
      hideTip();
    }
    endDrag();
  };
  u.over.onpointercancel = () => { endDrag(); hideTip(); };
  u.over.onpointerleave = event => event.pointerType === "touch" || hideTip(); // a finger hides what it points at
  u.over.ondblclick = () => zoom(...whole);
}

// Draws `spec`: { title, summary, lines, range, log, format, height, full, marks, keys, why }.
function chart(parent, spec) {
  const figure = element(parent, "figure"), lines = spec.lines.filter(line => !line.tipOnly);
  element(element(figure, "figcaption", spec.title), "small", spec.summary ?? "");
  const axis = { stroke: () => colourOf("quiet"), font: "11px system-ui, sans-serif", grid: { stroke: () => colourOf("grid"), width: 1 }, ticks: { show: false } };
  const u = new uPlot({
    width: figure.clientWidth, height: spec.height ?? 170, padding: [phases.length ? 18 : 8, 20, 0, 0],
    legend: { show: false }, cursor: { show: false },
    scales: { x: { time: false, range: () => view }, y: { distr: spec.log ? 3 : 1, range: () => spec.range } },
    axes: [
      { ...axis, size: 24, space: 70, incrs: timeSteps, values: (u, ticks, axis, space, step) => ticks.map(t => clock(t, step)) },
      { ...axis, size: 54, space: 26, values: (u, ticks) => ticks.map(spec.format ?? count), ...spec.log && { splits: logSplits, filter: (u, splits) => splits } },
    ],
    series: [{}, ...lines.map(line => ({
      stroke: () => colourOf(line.colour) + (line.pale ? "88" : ""), fill: line.fill ? () => colourOf(line.colour) + "26" : undefined,
      width: line.width ?? 1.5, dash: line.dash && [5, 4], points: { show: false },
    }))],
    hooks: { drawAxes: [drawBackground(spec)], draw: [drawMarks(spec, lines)] },
  }, steps(lines), figure);
  listen(u, spec);
  const key = element(figure, "div", "", "key");
  for (const line of [...lines, ...spec.keys ?? []]) {
    const item = element(key, "span");
    swatch(item, line);
    item.append(line.label);
  }
  charts.add(u);
  new ResizeObserver(() => figure.isConnected && u.width !== figure.clientWidth && u.setSize({ width: figure.clientWidth, height: u.height })).observe(figure);
}

function removeCharts(parent) {
  for (const u of charts) {
    if (parent.contains(u.root) && charts.delete(u)) u.destroy();
  }
  parent.replaceChildren();
}

document.querySelector("nav").hidden = false;
document.getElementById("zoom-in").onclick = () => zoomBy(0.5);
document.getElementById("zoom-out").onclick = () => zoomBy(2);
document.getElementById("reset").onclick = () => zoom(...whole);
addEventListener("scroll", hideTip);
matchMedia("(prefers-color-scheme: dark)").onchange = () => charts.forEach(u => u.redraw());
zoom(...whole);
