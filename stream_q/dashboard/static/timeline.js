// A controller's past, and its plan, on one time line. Whatever is unknown is left blank.

import { axis, chart, colour, escaped } from "./charts.js";
import { $, paragraphs } from "./dom.js";
import { clock, label } from "./words.js";

const COLOURS = { policy: "c0", baseline: "c1", exploring: "c2", rule: "c3", manual: "c4", safe: "c5" };
const ROW_PIXELS = 92;

// Plotly knows no time zones, so it is given the local time.
function local(seconds) {
  const time = new Date(1000 * seconds);
  return new Date(time - 60_000 * time.getTimezoneOffset()).toISOString().slice(0, -1);
}

const word = (value) => (value === null ? null : escaped(label(value)));
const reading = (value) => (typeof value === "number" ? value : word(value));

// Each value lasts until the next point, also if that one is unknown.
function steps(points, y, line, more) {
  const closed = points.flatMap((point, index) => (point[1] === null && index ? [[point[0], points[index - 1][1]], point] : [point]));
  return { x: closed.map(([time]) => local(time)), y: closed.map(([, value]) => y(value)), mode: "lines", line: { shape: "hv", width: 1.3, ...line }, ...more };
}

function actionRow(found, plan) {
  const decided = Object.entries(COLOURS).map(([by, own]) => {
    const decisions = found.decisions.filter((decision) => decision.by === by);
    return { name: by, mode: "markers", marker: { size: 6, color: colour(own) }, x: decisions.map(({ time }) => local(time)), y: decisions.map(({ action }) => word(action)) };
  });
  return [
    steps(found.did, word, { color: colour("soft") }, { name: "the device" }),
    ...(found.shadow ? [steps(found.shadow.would, word, { color: colour("c4"), dash: "dash" }, { name: "what it would do" })] : []),
    ...decided,
    steps(plan.map(({ time, action }) => [time, action]), word, { color: colour("c0"), dash: "dot" }, { name: "the plan" }),
  ];
}

function inputRow(input, found, plan) {
  const entries = plan.filter(({ readings }) => input in readings), isAffected = entries.some(({ doubt }) => doubt?.[input]);
  const edge = (side) => entries.map(({ time, readings, doubt }) => [time, readings[input] + side * (doubt?.[input] ?? 0)]);
  const shape = isAffected ? "linear" : "hv";
  const band = { name: "its doubt", fill: "toself", fillcolor: `${colour("c0")}38`, hoverinfo: "skip" };
  const predicted = found.predicted[input] ?? [];
  return [
    ...(isAffected ? [steps([...edge(1), ...edge(-1).reverse()], reading, { shape, width: 0 }, band)] : []),
    ...found.limits.filter((limit) => limit.input === input).map(({ points, rule }) =>
      steps(points, reading, { color: colour("c3"), dash: "dash", width: 1 }, { name: "a limit", text: escaped(rule) })),
    steps(found.readings[input], reading, { color: colour("soft") }, { name: escaped(input), showlegend: false }),
    { name: "as predicted", mode: "markers", marker: { size: 5, symbol: "circle-open", color: colour("c0") }, x: predicted.map(([time]) => local(time)), y: predicted.map(([, value]) => value) },
    steps(edge(0), reading, { shape, color: colour("c0"), dash: "dot" }, { name: "the plan" }),
  ];
}

function outage([start, end]) {
  return { type: "rect", xref: "x", yref: "paper", x0: local(start), x1: local(end), y0: 0, y1: 1, layer: "below", line: { width: 0 }, fillcolor: `${colour("c7")}40` };
}

// From the entry that is in force now.
function ahead(plan, now) {
  const first = Math.max(plan.findLastIndex(({ time }) => time <= now), 0);
  return plan.slice(first).map((entry) => ({ ...entry, time: Math.max(entry.time, now) }));
}

export function timeline(found, standing, actions) {
  const plan = standing && !standing.outage ? ahead(standing.plan, found.end) : [], inputs = Object.keys(found.readings);
  const rows = [actionRow(found, plan), ...inputs.map((input) => inputRow(input, found, plan))], named = new Set();
  const traces = rows.flatMap((own, row) => own.filter((trace) => trace.x.length).map((trace) => {
    const isFirst = !named.has(trace.name) && named.add(trace.name);
    return { showlegend: Boolean(isFirst), legendgroup: trace.name, ...trace, yaxis: `y${row ? row + 1 : ""}` };
  }));
  const words = actions.map(word), span = { type: "category", categoryarray: words, range: [-0.3, words.length - 0.7], tickvals: words };
  const axes = ["action", ...inputs].map((title, row) => [
    `yaxis${row ? row + 1 : ""}`,
    axis({ title: { text: escaped(title) }, nticks: 4, domain: [1 - (row + 0.84) / rows.length, 1 - row / rows.length], ...(!row && span) }),
  ]);
  $("timeline").style.height = `${ROW_PIXELS * rows.length + ($("timeline").clientWidth < 600 ? 140 : 70)}px`;
  const xaxis = axis({ type: "date", anchor: `y${rows.length > 1 ? rows.length : ""}` });
  const shapes = found.outages.map(outage);
  chart("timeline", traces, { ...Object.fromEntries(axes), xaxis, shapes, showlegend: true, empty: "Nothing has been heard yet" });
  paragraphs("timeline-note", [
    found.outages.some(([start, end]) => end > start) && "In the grey spans nothing was heard, so what the device did is unknown.",
    found.since && `There is too much to show from before ${clock(1000 * found.since)}.`,
  ]);
}
