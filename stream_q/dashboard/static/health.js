// How the learner and one table are doing.

import { chart } from "./charts.js";
import { $, element, fill, paragraphs, table } from "./dom.js";
import { age, clock, count, counted, figure, savings, share } from "./words.js";

export function badge(text, kind = "") {
  Object.assign($("learner"), { textContent: text, className: `badge ${kind}` });
}

export function folder(status) {
  if (!status.running) badge("○ learner stopped");
  else if (status.outage) badge(`◐ ${status.outage}`, "bad");
  else badge("● learner running", "good");
  $("losses").hidden = !status.losses.length;
  const rows = status.losses.map((loss) => [count(loss.count), loss.meaning, loss.shared ? "the whole folder" : "this table"]);
  table("loss-list", ["Count", "What", "Of"], rows);
}

export function health(s) {
  const rewards = s.avg_step_reward === null
    ? [["episodes", "Episodes", count(s.episodes)], ["return", "Recent return", figure(s.avg_reward)], ["length", "Recent steps", figure(s.avg_steps)]]
    : [["step-reward", "Reward per step", figure(s.avg_step_reward)]];
  const rule = [["error", "TD error", figure(s.td_error)], ["changing", "Policy changing", share(s.policy_change)]];
  const control = s.control ? [["mode", "Mode", s.control.mode], ["daily", "Reward per day", figure(s.control.reward_per_day)]] : [];
  const isModel = s.method === "model", saved = s.control?.savings && savings(s.control.savings);
  const tiles = [
    ...control,
    ...(saved ? [["saved", `Saved in ${s.control.savings.days.toFixed(1)} days, with the 90% interval`, [saved.percent, saved.units].filter(Boolean).map((text) => element("div", text))]] : []),
    ["applied", "Transitions", count(s.applied)],
    ...(isModel ? [] : [["known", "States", count(s.states)]]),
    ...rewards,
    ...(s.method === "q-learning" ? rule : []),
    ...(isModel ? [] : [["coverage", "Actions tried", share(s.coverage)]]),
    ["rate", "Per second", count(Number(s.rate.toPrecision(3)))],
    ["idle", "Last transition", age(s.idle_seconds)],
    ["rejected", "Rejected", count(s.rejected), s.rejected > 0],
  ];
  fill("health", tiles.map(([id, name, value, isBad]) =>
    element("div", [element("dt", name), element("dd", value, { id, class: isBad ? "bad" : null })])));
  $("predictions-card").hidden = !isModel || s.plans_ahead;
  const rows = s.predictions.map(({ field, used, error, explained }) =>
    [field, figure(error), error === null ? (used ? "used" : "not used") : share(explained)]);
  table("predictions", ["Field", "Usual error", "Of its change explained"], rows, "It needs 100 transitions");
}

export function advice(status, landmarks, isLive) {
  const rollbacks = landmarks.events.filter((event) => event.kind === "rollback");
  const isAhead = ({ applied }) => !isLive && (applied > status.applied || String(applied) === status.moment);
  const rollback = rollbacks.findLast((each) => !isAhead(each));
  const undoing = rollbacks.find((each) => isAhead(each) && each.to < status.applied);
  const start = status.states
    ? "Its values were imported. No transition has changed them."
    : "No transitions yet. Publish some, or run: stream-q simulate";
  paragraphs("advice", [
    status.control?.outage && `Nothing is known of the device: ${status.control.outage}. If the controller was sending, the safe action follows, unless the broker is down.`,
    ...(status.control?.problems ?? []).map((problem) => `${status.control.outage ? "Last known problem" : "Problem"}: ${problem}.`),
    status.control?.why_no_savings && `There is no figure for the savings: ${status.control.why_no_savings}.`,
    status.rival_note && `This learner gives no answers: ${status.rival_note}.`,
    status.pinned && `Answers and decisions come from the moment ${status.pinned}, at transition ${count(status.pinned_applied)}. The values below go on learning.`,
    rollback && `At transition ${count(rollback.applied)}, on ${clock(rollback.time)}, this table was rolled back to ${count(rollback.to)}. The count went on from ${count(rollback.applied)}.`,
    undoing && `This moment was undone later: at transition ${count(undoing.applied)} the table was rolled back to ${count(undoing.to)}.`,
    !status.latest && !status.control && start,
    status.drift_note,
    status.ignored_note,
    status.hint,
    status.prediction_note,
  ]);
}

export function curves(found) {
  const byStep = found.by_step;
  $("steps-card").hidden = Boolean(byStep);
  $("reward-title").textContent = byStep ? "Reward per step" : "Reward per episode";
  $("reward-window").textContent = byStep ? `${count(byStep.window)}-step average` : "100-episode average";
  if (byStep) return chart("reward", [{ x: byStep.applied, y: byStep.reward }], { x: "transitions", empty: "No transitions" });
  for (const id of ["reward", "steps"]) chart(id, [{ x: found.episode, y: found[id] }], { x: "episode" });
}

export function rejects(found, total) {
  const rows = found.toReversed().map((reject) => [
    clock(reject.time),
    reject.unrouted ? `Fitted no table: ${reject.reason}` : reject.reason,
    element("code", reject.cut ? `${reject.payload} … (cut)` : reject.payload),
    reject.topic,
  ]);
  table("rejects", ["Time", "Reason", "Payload", "Topic"], rows, total ? "None from this time is kept" : "None");
}

const interval = ({ low, high }) => `90% interval ${figure(low)} to ${figure(high)}`;

function measured(trial) {
  const pairs = `${counted(trial.pairs, "pair")} of blocks`;
  if (trial.difference === null) return trial.current && `The trial has ${pairs}, and needs 3.`;
  const which = trial.current ? `a trial of ${pairs}` : `an earlier trial of ${pairs}, which ended on ${clock(1000 * trial.ended)},`;
  return `In ${which} it earned ${figure(trial.policy)} per ${trial.per}, and the baseline ${figure(trial.baseline)}. The difference is ${figure(trial.difference)} (${interval(trial)}).`;
}

function estimated(found) {
  if (found.ahead) {
    const { units, percent } = savings(found.ahead.savings);
    return `In ${found.ahead.savings.days.toFixed(1)} days it would have saved ${units}${percent ? `, which is ${percent}` : ""}. The intervals are for 90%.`;
  }
  return found.value !== null && `Its ${found.measure} is about ${figure(found.value)} (${interval(found)}), against ${figure(found.logged)}. The data covers ${share(found.support)} of its steps.`;
}

export function verdict(found) {
  const { trial } = found, rival = trial?.current || found.ahead ? "the baseline" : "the behaviour in the data";
  const says = found.verdict === "not enough evidence"
    ? `There is not enough evidence that the policy is better or worse than ${rival}.`
    : `The policy is ${found.verdict} than ${rival}.`;
  const details = [!trial?.current && estimated(found), trial && measured(trial), found.pinned?.summary];
  paragraphs("verdict", [element("strong", says), found.because, ...details, ...found.notes, element("span", `As of transition ${count(found.applied)}.`, { class: "soft" })]);
  paragraphs("shadow-savings", [estimated(found) || found.because]);
}
