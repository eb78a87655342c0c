// The view of one table: asking for its parts, and only for those that may have changed.

import * as control from "./control.js";
import { $, paragraphs } from "./dom.js";
import { evidence } from "./evidence.js";
import * as health from "./health.js";
import * as policy from "./policy.js";
import { get } from "./server.js";
import { clock, count } from "./words.js";

const UNASKED_TRANSITIONS = 200_000; // a longer journal is evaluated only on request
const EVALUATE_EVERY = 20_000;
const FEW_CHANGES = 8, MANY_CHANGES = 200;

let drawn = null, landmarks = null, expanded = null;
const evaluated = {};

export const forget = () => (drawn = null);
export const showMoreChanges = (state) => (expanded = state);

// Returns a function that draws it all at once, so that no part is of another table or moment.
export async function load(chosen) {
  const { table, at, state, search, page, across, down, near } = chosen, where = { table, at };
  const status = await get("status", where);
  const timeline = status.control && await get("timeline", { ...where, hours: chosen.hours });
  const version = JSON.stringify([chosen, expanded, status.revision, status.applied, status.rejected, status.unrouted]);
  const parts = version !== drawn && {
    landmarks: await get("landmarks", where),
    curves: await get("curves", where),
    grid: await get("grid", where),
    bins: await get("bins", { ...where, across, down, near: near ?? state }),
    states: await get("states", { ...where, search, sort: chosen.sort ?? "visits", page, limit: 12 }),
    rejects: await get("rejects", where),
    days: status.control && await get("days", where),
    best: state && await get("best", { ...where, state }),
    history: state && await get("history", { ...where, state, limit: expanded === state ? MANY_CHANGES : FEW_CHANGES }),
  };
  return () => {
    drawMoment(status, at);
    health.folder(status);
    health.health(status);
    $("timeline-card").hidden = $("days-card").hidden = !timeline;
    $("evidence-card").hidden = $("states-card").hidden = status.plans_ahead;
    if (timeline) control.timeline(timeline, at === null ? status.control : null, status.actions);
    if (parts) drawParts(parts, state);
    health.advice(status, landmarks);
    drawn = version;
    considerEvaluating(where, status);
  };
}

function drawMoment(status, at) {
  Object.assign($("slider"), { min: status.first_kept, max: status.latest });
  if (!$("slider").matches(":active")) $("slider").value = status.applied;
  $("moment").textContent = `${count(status.applied)} of ${count(status.latest)}, ${clock(status.time)}`;
  $("live").setAttribute("aria-pressed", at === null);
}

function drawParts(parts, state) {
  landmarks = parts.landmarks;
  health.curves(parts.curves);
  health.rejects(parts.rejects);
  policy.grid(parts.grid, state);
  policy.bins(parts.bins, state);
  policy.states(parts.states, state);
  evidence(state, parts.best, parts.history);
  if (parts.days) control.days(parts.days);
}

function considerEvaluating(where, status) {
  const subject = JSON.stringify([where, status.pinned]), isLong = status.applied - status.first_kept > UNASKED_TRANSITIONS;
  const isOther = subject !== evaluated.subject;
  const isDue = status.revision !== evaluated.revision && performance.now() - evaluated.at > EVALUATE_EVERY;
  $("evaluate").hidden = !isLong;
  if (isOther) paragraphs("verdict", []);
  if (!isOther && !isDue) return;
  Object.assign(evaluated, { subject, revision: status.revision, at: performance.now() });
  if (!isLong) evaluate(where);
}

// It can take a while, so nothing waits for it.
export async function evaluate({ table, at }) {
  const { subject } = evaluated;
  if ($("verdict").hidden) paragraphs("verdict", ["Working it out…"]);
  const draw = await get("evaluate", { table, at }).then(
    (found) => () => health.verdict(found),
    (error) => () => paragraphs("verdict", [error.message]),
  );
  if (subject === evaluated.subject) draw();
}
