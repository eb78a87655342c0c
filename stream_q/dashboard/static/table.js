// The view of one table: asking for its parts, and only for those that may have changed.

import { loadCharts } from "./charts.js";
import * as control from "./control.js";
import { choose, instant, isDrifting } from "./address.js";
import { $, element, fill, paragraphs } from "./dom.js";
import { evidence } from "./evidence.js";
import * as health from "./health.js";
import * as policy from "./policy.js";
import { get } from "./server.js";
import { timeline as drawTimeline } from "./timeline.js";
import { clock, count } from "./words.js";

const UNASKED_TRANSITIONS = 200_000; // a longer journal is evaluated only on request
const EVALUATE_EVERY = 20_000, RETRY_AFTER = 3000;
const FEW_CHANGES = 8, MANY_CHANGES = 200;

let drawn = null, landmarks = null, expanded = null, sought = null;
const evaluated = {};

export const forget = () => (drawn = null);
export const seekEvidence = (state) => ([sought, drawn] = [state, null]);
export const showMoreChanges = (state) => (expanded = state);

// Returns a function that draws it all at once, so that no part is of another table or moment.
export async function load(chosen) {
  const { table, at, state } = chosen, where = { table, at: instant(at) };
  const status = await get("status", where);
  if (isDrifting(at)) where.at = status.moment;
  const version = JSON.stringify([chosen, expanded, status.pinned, status.revision, status.applied, status.rejected, status.unrouted]);
  const [timeline, parts] = await Promise.all([
    status.control && get("timeline", { ...where, hours: chosen.hours }),
    version !== drawn && loadParts(chosen, where, status),
    loadCharts(),
  ]);
  return () => {
    if (isDrifting(at)) choose({ at: status.moment });
    drawMoment(status, at);
    health.folder(status);
    health.health(status);
    $("timeline-card").hidden = $("days-card").hidden = !timeline;
    $("evidence-card").hidden = $("states-card").hidden = status.plans_ahead;
    control.standing(status.control, at === null);
    control.comparison(timeline?.shadow);
    if (timeline) drawTimeline(timeline, status.control, status.actions);
    if (parts) drawParts(parts, state, status);
    health.advice(status, landmarks, at === null);
    drawn = version;
    considerEvaluating(where, status);
  };
}

async function loadParts(chosen, where, status) {
  const [landmarks, curves, rejects, days, values] = await Promise.all([
    get("landmarks", { table: where.table }),
    get("curves", where),
    get("rejects", where),
    status.control && get("days", where),
    !status.plans_ahead && loadValues(chosen, where),
  ]);
  return { landmarks, curves, rejects, days, ...values };
}

// One after another, as the server opens the table once for them all.
async function loadValues({ state, search, sort, page, across, down, near }, where) {
  return {
    grid: await get("grid", where),
    bins: await get("bins", { ...where, across, down, near: near ?? state }),
    states: await get("states", { ...where, search, sort: sort ?? "visits", page, limit: 12 }),
    best: state && await get("best", { ...where, state }),
    history: state && await get("history", { ...where, state, limit: expanded === state ? MANY_CHANGES : FEW_CHANGES }),
  };
}

function drawMoment(status, at) {
  Object.assign($("slider"), { min: status.first_kept, max: status.latest });
  if (!$("slider").matches(":active")) $("slider").value = status.applied;
  $("moment").textContent = `${count(status.applied)} of ${count(status.latest)}, ${clock(status.time)}`;
  $("live").setAttribute("aria-pressed", at === null);
}

function drawParts(parts, state, status) {
  landmarks = parts.landmarks;
  fill("rollbacks", landmarks.events.filter(({ kind }) => kind === "rollback").map(({ applied }) => element("option", [], { value: applied })));
  health.curves(parts.curves);
  health.rejects(parts.rejects, status.rejected);
  policy.grid(parts.grid, state);
  policy.bins(parts.bins, state);
  if (parts.states) policy.states(parts.states, state);
  evidence(state, parts.best, parts.history);
  if (state !== null && state === sought) {
    $("evidence-card").scrollIntoView({ block: "nearest" });
    sought = null;
  }
  if (parts.days) control.days(parts.days, status.zone);
}

function considerEvaluating(where, status) {
  const subject = JSON.stringify([where, status.pinned]), isLong = status.applied - status.first_kept > UNASKED_TRANSITIONS;
  const isOther = subject !== evaluated.subject;
  const isDue = status.revision !== evaluated.revision && performance.now() - evaluated.at > EVALUATE_EVERY;
  $("evaluate").hidden = !isLong;
  if (isOther) for (const id of ["verdict", "shadow-savings"]) paragraphs(id, []);
  const mayRetry = performance.now() - evaluated.failedAt > RETRY_AFTER;
  if (!isOther && (evaluated.isRunning || !(isDue || mayRetry))) return;
  Object.assign(evaluated, { subject, revision: status.revision, at: performance.now(), failedAt: Infinity });
  if (!isLong || (mayRetry && !isOther)) evaluate(where);
}

// It can take a while, so nothing waits for it.
export async function evaluate({ table, at }) {
  const { subject } = evaluated;
  if ($("verdict").hidden) paragraphs("verdict", ["Working it out…"]);
  evaluated.isRunning = true;
  const draw = await get("evaluate", { table, at: instant(at) }).then(
    (found) => () => health.verdict(found),
    (error) => () => {
      paragraphs("verdict", [error.message]);
      evaluated.failedAt = performance.now();
    },
  );
  evaluated.isRunning = false;
  if (subject === evaluated.subject) draw();
}
