// What is known of one state.

import { chart, escaped } from "./charts.js";
import { $, paragraphs, table } from "./dom.js";
import { named } from "./policy.js";
import { clock, count, counted, figure, label, share, shortened } from "./words.js";

const LISTED = 50, CHARTED = 10;

export function evidence(state, best, history) {
  $("state").textContent = state === null ? "choose a state" : `state ${state}`;
  $("known-state").hidden = !best?.known;
  $("unknown-state").hidden = !best || best.known;
  if (!best?.known) return;
  const actions = history.actions.map((action, index) => {
    const value = best.q[index], visits = best.action_visits[index];
    return { action, index, value, visits, isTried: Boolean(visits || value) };
  });
  // Where not all fit, the best come first.
  const ranked = actions.toSorted((a, b) => b.isTried - a.isTried || b.value - a.value);
  values(actions.length > CHARTED ? ranked : actions, best);
  course(ranked.slice(0, CHARTED).filter((each) => each.isTried).sort((a, b) => a.index - b.index), history);
  expectation(best);
  changes(history);
}

function values(actions, best) {
  const rows = actions.slice(0, LISTED).map(({ action, index, value, visits, isTried }) => [
    named(action),
    isTried ? figure(value) + (best.errors?.[index] ? ` ± ${Number(best.errors[index].toPrecision(2))}` : "") : "untried",
    isTried && !visits ? "imported" : count(visits),
    best.action !== null && label(action) === label(best.action) ? `best, margin ${figure(best.margin)}` : "",
  ]);
  if (actions.length > LISTED) rows.push([`and ${count(actions.length - LISTED)} more`, "", "", ""]);
  table("evidence", ["Action", "Value", "Visits", ""], rows);
}

// A value stands still between updates, and does not exist before the first.
function course(actions, history) {
  const traces = actions.map(({ action, index }) => ({
    name: escaped(shortened(named(action))),
    line: { shape: "hv" },
    x: history.values.map((point) => point.applied),
    y: history.values.map((point) => (point.tried.includes(index) ? point.q[index] : null)),
  }));
  chart("history", traces, { x: "transitions", empty: "No action has been tried", showlegend: true });
}

function expectation({ confidence = null, next = [], action, distance, expects }) {
  const following = Object.entries(expects?.reading ?? {}).map(([name, value]) => `${name}=${value}`).join(", ");
  const outcomes = next.map((each) => `${each.done ? "the end" : label(each.state)} (${share(each.probability)})`);
  const rest = 1 - next.reduce((sum, each) => sum + each.probability, 0);
  if (next.length && rest > 0.005) outcomes.push(`other outcomes (${share(rest)})`);
  paragraphs("expectation", [
    confidence !== null && `The plan is ${share(Math.min(confidence, 0.99))} sure that no other tried action is better.`,
    outcomes.length > 0 && `After ${named(action)} it expects ${outcomes.join("; ")}.`,
    expects && `The nearest real reading is ${Number(distance.toPrecision(2))} standard deviations away.`,
    expects && `After ${named(action)} it expects ${following}, a reward of ${figure(expects.reward)}, and the end with a chance of ${share(expects.end)}.`,
  ]);
}

function changes({ changes: latest, change_count: total }) {
  const rows = latest.toReversed().map(({ transition: t, ...change }) => [
    count(change.applied),
    clock(change.time),
    `${named(change.from)} to ${named(change.to)}`,
    t ? `action ${label(t.action)}, reward ${figure(t.reward)}, to ${label(t.next_state)}` : change.cause,
  ]);
  const part = latest.length < total ? `; the last ${count(latest.length)} are shown` : "";
  $("change-count").textContent = `${counted(total, "change")} of its best action${part}`;
  $("more-changes").hidden = !part;
  table("changes", ["At", "Time", "Best action", "Because of"], rows);
}
