// Says which charts to draw for `report`. A chart keeps its scale from one limiter to the next.

const subject = report.rows[report.subject], none = report.rows[0];
const quantile = (list, q) => list.sort((a, b) => a - b)[Math.floor(q * (list.length - 1))] ?? 0;
const upTo = (...tops) => [0, 1.1 * (largest(tops) || 1)];

// Lines of a part of a row: a figure as it is, or a count as a rate.
const level = (row, part, name, style) => ({ ends: row.series.seconds ?? [], values: part.series[name] ?? [], ...style });
const perSecond = (row, counts) => counts.map((n, i) => n / row.series.interval_seconds[i]);
const rate = (row, part, name, style) => ({ ...level(row, part, name, style), values: perSecond(row, part.series[name] ?? []) });

// The positive values of a line in every row.
const everywhere = (line, name, partOf = row => row) =>
  report.rows.flatMap(row => partOf(row) ? line(row, partOf(row), name).values : []).filter(v => v > 0);

const styles = {
  offered: { label: "offered", colour: "grey", width: 1 },
  served: { label: "served", colour: "green", fill: true },
  rejected: { label: "rejected", colour: "amber" },
  timed_out: { label: "timed out", colour: "red" },
  failed: { label: "failed", colour: "purple" },
  capacity: { label: "capacity", colour: "ink", dash: true, width: 1 },
};
const fates = (row, part) => ["offered", "served", "rejected", "timed_out", "failed"]
  .filter(name => name === "offered" || largest(part.series[name] ?? []) > 0).map(name => rate(row, part, name, styles[name]));

// Closed-loop callers all begin at once, and that one interval would flatten the rest.
const peak = ([first = 0, ...rest]) => Math.max(largest(rest), Math.min(first, 2 * largest(rest) || first));
const topOffered = largest(report.rows.map(row => peak(rate(row, row, "offered").values))), topServed = largest(everywhere(rate, "served"));
const usualCapacity = quantile(everywhere(level, "capacity_per_second"), 0.9);
// Some services have no one capacity to draw.
const capacity = (row, name) => usualCapacity ? [level(row, row, name, styles.capacity)] : [];
const rateRange = upTo(topOffered, topServed, Math.min(usualCapacity, 3 * topOffered));

// What a row's limiter had decided by the end of its i'th interval, and why its limit then fell.
const why = (row, concerns = () => true) => (i, end) => {
  const latest = new Map();
  row.decisions?.filter(d => d.seconds <= end && concerns(d)).forEach(d => latest.set(`${d.tier} ${d.route}`, d));
  return [...latest.values()].filter(d => d.state !== "healthy" || d.seconds > end - interval).slice(-3).map(sentence);
};
const whyOverall = row => (i, end) => [...row.cuts[i] ? [`${row.name} cut its limit: ${row.cuts[i].join("; ")}.`] : [], ...why(row)(i, end)];
const sentence = d => (d.tier ? d.tier + ": " : "") + d.explanation;
const decisionMarks = (row, concerns = () => true) =>
  (row.decisions ?? []).filter(concerns).map(d => ({ time: d.seconds, colour: "purple", size: 10 }));
const decisionKey = row => row.decisions?.length ? [{ label: "a decision (marks along the top)", colour: "purple" }] : [];

function drawLead() {
  // Where every call waits, as in a batch job, none is on time.
  const punctual = report.rows.some(row => row.series.served?.reduce((sum, n, i) => sum + n / 2 - row.series.late[i], 0) > 0);
  const served = (row, style) => ({
    ...rate(row, row, "served", { label: row.name, ...style }),
    ...punctual && { values: perSecond(row, row.series.served.map((n, i) => n - row.series.late[i])) },
  });
  const lines = [
    rate(subject, subject, "offered", styles.offered),
    ...capacity(subject, "capacity_per_second"),
    served(none, { colour: "red", width: 4, pale: true }),
    ...subject === none ? [] : [served(subject, { colour: "blue", width: 2, fill: true })],
  ];
  // Retries and closed loops offer more with no limiter, which would flatten the rest.
  const range = upTo(Math.min(peak(lines[0].values), 6 * topServed || Infinity), topServed, Math.min(usualCapacity, 1.3 * topOffered));
  chart(document.getElementById("lead"), {
    title: punctual ? "Calls served on time, a second" : "Calls served, a second", height: 280, lines, range,
    why: whyOverall(subject), marks: decisionMarks(subject), keys: decisionKey(subject),
  });
}

function overview(row) {
  const targets = [["P90", report.p90, "sky"], ["P99", report.p99, "blue"]].filter(([, ms]) => ms > 0);
  const latencies = [...["p50_ms", "p90_ms", "p99_ms"].flatMap(name => everywhere(level, name)), ...targets.map(([, ms]) => ms)];
  const ends = row.series.seconds ?? [], cuts = row.cuts.flatMap((causes, i) => causes ? [{ time: ends[i], colour: "amber", size: 5 }] : []);
  const all = fates(row, row), lost = all.filter(line => !["offered", "served"].includes(line.label));
  return [
    {
      title: "Calls a second", range: rateRange,
      lines: [...all.filter(line => !lost.includes(line)), ...capacity(row, "capacity_per_second")],
    },
    {
      title: "Calls not served, a second", range: upTo(...["rejected", "timed_out", "failed"].flatMap(name => everywhere(rate, name))),
      lines: (lost.length ? lost : [rate(row, row, "rejected", styles.rejected)]).map(line => ({ ...line, fill: true })),
    },
    {
      // An unprotected queue would flatten everything else, so it runs off the top.
      title: "Calls at once", marks: cuts, keys: cuts.length ? [{ label: "limit cut (marks along the top)", colour: "amber" }] : [],
      range: upTo(2.3 * largest(everywhere(level, "capacity_in_flight")), 1.2 * quantile(level(subject, subject, "in_flight").values.slice(), usualCapacity ? 0.9 : 1)),
      lines: [
        level(row, row, "in_flight", { label: "in flight", colour: "grey", width: 1 }),
        level(row, row, "limit", { label: "limit, if any", colour: "blue", width: 2 }),
        ...capacity(row, "capacity_in_flight"),
      ],
    },
    {
      title: "Latency of served calls", summary: "log scale", format: millis, log: true,
      range: [(quantile(latencies, 0) || 1) / 2, (largest(latencies) || 1) * 2],
      lines: [
        ...[["P50", "grey"], ["P90", "sky"], ["P99", "blue"]].map(([label, colour]) => level(row, row, label.toLowerCase() + "_ms", { label, colour })),
        ...targets.map(([name, ms, colour]) => ({ label: name + " target", ends, values: ends.map(() => ms), colour, dash: true, width: 1 })),
      ].map(line => ({ ...line, values: line.values.map(ms => ms || null) })),
    },
  ].map(spec => ({ ...spec, why: whyOverall(row) }));
}

const onHover = (row, part, name, label, format) => level(row, part, name, { label, format, tipOnly: true });
const gateFigures = (row, part) => [onHover(row, part, "in_flight", "in flight"), onHover(row, part, "limit", "limit")];
const sameIn = (list, part) => row => row[list]?.find(other => other.name === part.name);

const partCharts = {
  resources: ["How full each resource was: workers busy", (row, part) => ({
    full: part.full, range: upTo(...everywhere(level, "workers", sameIn("resources", part)), ...part.series.busy),
    keys: part.full ? [{ label: "full (shaded)", colour: "red" }] : [],
    lines: [
      level(row, part, "busy", { label: "busy", colour: "blue" }), level(row, part, "workers", { ...styles.capacity, label: "workers" }),
      onHover(row, part, "waiting", "calls waiting"),
    ],
  })],
  tiers: ["At each tier's gates: calls a second", (row, part) => ({
    range: upTo(...everywhere(rate, "offered", sameIn("tiers", part))), why: why(row, d => d.tier === part.name), marks: decisionMarks(row, d => d.tier === part.name),
    lines: [rate(row, part, "offered", styles.offered), rate(row, part, "rejected", { ...styles.rejected, fill: true }), ...gateFigures(row, part)],
  })],
  routes: ["Each route: calls a second", (row, part) => ({
    range: upTo(...["offered", "served"].flatMap(name => everywhere(rate, name, sameIn("routes", part)))),
    why: why(row, d => d.route === part.name), marks: decisionMarks(row, d => d.route === part.name),
    lines: [...fates(row, part), onHover(row, part, "mean_ms", "mean latency", millis), ...gateFigures(row, part)],
  })],
};

function listDecisions(parent, row) {
  const causes = [...new Set(row.cuts.flatMap(causes => causes ?? []))];
  if (causes.length) element(parent, "p", `Why the limit was cut: ${causes.join("; ")}.`, "quiet");
  if (!row.decisions?.length) return;
  element(parent, "h3", `What ${row.name} decided, and why`);
  const list = element(parent, "ol", "", "decisions");
  for (const d of row.decisions) {
    const item = element(list, "li"), time = element(item, "button", clock(d.seconds, 0.1));
    Object.assign(time, { title: "Zoom to this moment", onclick: () => zoom(d.seconds - 10 * interval, d.seconds + 10 * interval) });
    element(item, "span", sentence(d));
  }
  if (row.unlisted) element(list, "li", `And ${row.unlisted} more, which the JSON lists.`, "quiet");
}

function drawDetail(parent, row) {
  const grid = (className, specs) => {
    const box = element(parent, "div", "", className);
    specs.forEach(spec => chart(box, spec));
  };
  removeCharts(parent);
  element(parent, "p", row.summary, "quiet");
  grid("charts", overview(row));
  listDecisions(parent, row);
  for (const [list, [heading, specOf]] of Object.entries(partCharts)) {
    if (!row[list]) continue;
    element(parent, "h3", heading);
    grid("charts small", row[list].map(part => ({ title: part.name, summary: part.summary, height: 140, ...specOf(row, part) })));
  }
}

const detail = document.getElementById("detail"), tabs = element(detail, "div", "", "tabs"), panel = element(detail, "div");
element(tabs, "h2", "In detail");
const buttons = report.rows.map(row => Object.assign(element(tabs, "button", row.name), { onclick: () => show(row) }));

function show(row) {
  buttons.forEach((button, i) => button.ariaPressed = report.rows[i] === row);
  drawDetail(panel, row);
}

drawLead();
show(subject);
