// A controller: how it stands, where it differs from the device, and what it earned.

import { axis, chart, colour } from "./charts.js";
import { $, element, paragraphs, table } from "./dom.js";
import { age, clock, count, counted, duration, figure, label, share } from "./words.js";

const TURNS = { policy: "c0", baseline: "c1", present: "c7" };
const DAY = 86_400_000, MOST_TICKS = 6;
const ACTING = ["auto", "trial", "baseline"];

function headline(standing, isLive) {
  if (standing.outage) return `unknown: ${standing.outage}`;
  if (!standing.by) return standing.reason;
  const what = ACTING.includes(standing.mode) ? label(standing.action) : `it would choose ${label(standing.action)}`;
  return `${isLive ? "now" : "then"} ${what}, by ${standing.by}${standing.reason && `: ${standing.reason}`}`;
}

const marked = (text, kind) => element("span", text, { class: kind });

export function standing(found, isLive) {
  Object.assign($("standing"), { textContent: found ? headline(found, isLive) : "", className: found?.outage ? "bad" : "" });
  $("inputs-card").hidden = !found?.inputs.length;
  $("rules-card").hidden = !found?.rules.length;
  if (!found) return;
  const lacking = marked(found.outage ? "unknown" : "stale", "bad");
  table("inputs", ["Input", "Last value", "Heard", ""], found.inputs.map(({ name, value, age: seconds, fresh }) =>
    [name, typeof value === "number" ? String(Number(value.toPrecision(7))) : label(value), age(seconds), fresh ? "fresh" : lacking.cloneNode(true)]));
  table("rules", ["When", "Then", ""], found.rules.map(({ when, action, forbids, holds }) => [
    element("code", when),
    `${forbids ? "never " : ""}${label(action)}`,
    holds === null ? marked("unknown", "bad") : holds ? element("strong", "holds") : marked("does not hold", "soft"),
  ]));
}

export function comparison(found) {
  $("shadow-card").hidden = !found;
  if (!found) return;
  const shown = found.count > found.differences.length ? `; the last ${found.differences.length} are listed` : "";
  paragraphs("shadow", [
    `It would have done what the device did for ${share(found.agreed / found.seconds)} of ${duration(found.seconds)}. They differed ${counted(found.count, "time")}${shown}.`,
  ]);
  table("differences", ["From", "For", "The device", "It would", "Because"], found.differences.toReversed().map((each) =>
    [clock(1000 * each.start), duration(each.end - each.start), label(each.did), label(each.would), [each.by, each.reason].filter(Boolean).join(": ")]));
}

// A day is the controller's, so it is never moved into the browser's zone.
export function days(found, zone) {
  const turns = Object.entries(TURNS).filter(([turn]) => found.some((day) => day.turn === turn));
  const width = (0.8 * DAY) / turns.length; // or a single day's bar would be a millisecond wide
  const traces = turns.map(([turn, own], place) => {
    const rows = found.filter((day) => day.turn === turn);
    return {
      name: turn === "present" ? "the present controller" : turn,
      type: "bar",
      width,
      offset: place * width - 0.4 * DAY,
      marker: { color: colour(own) },
      x: rows.map(({ day }) => day),
      y: rows.map(({ reward }) => reward),
      text: rows.map(({ steps }) => `${count(steps)} steps`),
      textposition: "none",
    };
  });
  const first = found[0]?.day, span = (Date.parse(found.at(-1)?.day) - Date.parse(first)) / DAY + 1 || 1;
  const range = first && [Date.parse(first) - DAY / 2, Date.parse(first) + (span - 0.5) * DAY].map((time) => new Date(time).toISOString().slice(0, -1));
  const ticks = { tick0: first, dtick: DAY * Math.ceil(span / MOST_TICKS), tickformat: "%b %e", hoverformat: "%a %b %e" };
  $("days-zone").textContent = `by who ran it; days in ${zone ?? "the server's time zone"}`;
  const xaxis = axis({ type: "date", range, ...ticks, visible: found.length > 0 });
  chart("days", traces, { xaxis, showlegend: true, empty: "No step has been learned yet" });
}
