// A controller: what it heard and did, and what that earned.

import { axis, chart, colour, escaped } from "./charts.js";
import { $ } from "./dom.js";
import { label } from "./words.js";

const COLOURS = { policy: "c0", baseline: "c1", exploring: "c2", rule: "c3", manual: "c4", safe: "c5", present: "c7" };
const MOST_INPUTS = 5, ROW_PIXELS = 80;

// Plotly knows no time zones, so it is given the local time.
function local(seconds) {
  const time = new Date(1000 * seconds);
  return new Date(time - 60_000 * time.getTimezoneOffset()).toISOString().slice(0, -1);
}

export function timeline(found, standing, actions) {
  $("standing").textContent = standing?.by ? `now ${label(standing.action)}, by ${standing.by}: ${standing.reason}` : standing?.reason ?? "";
  const name = (action) => (action === null ? null : escaped(label(action)));
  const steps = (points, y) => ({ x: points.map(([time]) => local(time)), y: points.map(([, value]) => y(value)), line: { shape: "hv", width: 1.3, color: colour("soft") }, showlegend: false });
  const inputs = Object.entries(found.readings).slice(0, MOST_INPUTS), rows = inputs.length + 1;
  const word = (value) => (typeof value === "number" ? value : name(value));
  const plan = standing?.plan ?? [];
  const planned = (y, yaxis) => ({ x: plan.map(({ time }) => local(time)), y: plan.map(y), yaxis, name: "the plan", showlegend: yaxis === "y", line: { shape: "hv", width: 1.3, dash: "dot", color: colour("c0") }, mode: "lines" });
  const traces = [
    ...(plan.length ? [planned(({ action }) => name(action), "y"), ...inputs.map(([input], index) => planned(({ readings }) => readings[input], `y${index + 2}`))] : []),
    { ...steps(found.did, name), name: "the device" },
    ...Object.keys(COLOURS).map((by) => {
      const own = found.decisions.filter((decision) => decision.by === by);
      const marker = { size: 7, color: colour(COLOURS[by]) };
      return { name: by, mode: "markers", marker, x: own.map(({ time }) => local(time)), y: own.map(({ action }) => name(action)) };
    }).filter((trace) => trace.x.length),
    ...inputs.map(([input, points], index) => ({ ...steps(points, word), name: escaped(input), yaxis: `y${index + 2}` })),
  ];
  const axes = ["action", ...inputs.map(([input]) => input)].map((title, row) => [
    `yaxis${row ? row + 1 : ""}`,
    axis({ title: { text: escaped(title) }, nticks: 4, domain: [1 - (row + 0.82) / rows, 1 - row / rows], ...(!row && { type: "category", categoryarray: actions.map(name) }) }),
  ]);
  $("timeline").style.height = `${ROW_PIXELS * rows + 70}px`;
  const xaxis = axis({ type: "date", anchor: `y${rows > 1 ? rows : ""}` });
  chart("timeline", traces, { ...Object.fromEntries(axes), xaxis, showlegend: true, empty: "Nothing has been heard yet" });
}

export function days(found) {
  const traces = ["policy", "baseline", "present"].map((turn) => {
    const own = found.filter((day) => day.turn === turn);
    return {
      name: turn === "present" ? "the present controller" : turn,
      type: "bar",
      marker: { color: colour(COLOURS[turn]) },
      x: own.map(({ day }) => day),
      y: own.map(({ reward }) => reward),
      text: own.map(({ steps }) => `${steps} steps`),
      textposition: "none",
    };
  });
  const xaxis = axis({ type: "date", tickformat: "%b %e", visible: found.length > 0 });
  chart("days", traces.filter((trace) => trace.x.length), { xaxis, showlegend: true, empty: "No step has been learned yet" });
}
