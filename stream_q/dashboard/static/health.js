// How the learner and one table are doing.

import { chart } from "./charts.js";
import { $, element, fill, paragraphs, table } from "./dom.js";
import { age, clock, count, counted, figure, share } from "./words.js";

export function badge(text, kind = "") {
  Object.assign($("learner"), { textContent: text, className: `badge ${kind}` });
}

export function folder(status) {
  if (!status.running) badge("○ learner stopped");
  else if (status.connected) badge("● learner running", "good");
  else badge("◐ learner has no broker", "bad");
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
  const isModel = s.method === "model", savings = s.control?.savings;
  const tiles = [
    ...control,
    ...(savings ? [["saved", `Saved in ${savings.days.toFixed(1)} days`, [savings.low, savings.high].map((end) => figure(Number(end.toPrecision(2)))).join(" to ")]] : []),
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
    [field, figure(error), error === null ? (used ? "a label" : "not used") : share(explained)]);
  table("predictions", ["Field", "Usual error", "Of its change explained"], rows, "It needs 100 transitions");
}

export function advice(status, landmarks) {
  const rollback = landmarks.events.findLast((event) => event.kind === "rollback");
  const start = status.states
    ? "Its values were imported. No transition has changed them."
    : "No transitions yet. Publish some, or run: stream-q simulate";
  paragraphs("advice", [
    ...(status.control?.problems ?? []).map((problem) => `Problem: ${problem}.`),
    status.pinned && `Answers and decisions come from the moment ${status.pinned}, at transition ${count(status.pinned_applied)}. The values below go on learning.`,
    rollback && `At transition ${count(rollback.applied)}, on ${clock(rollback.time)}, this table was rolled back to ${count(rollback.to)}.`,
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

export function rejects(found) {
  const rows = found.toReversed().map((reject) => [
    clock(reject.time),
    reject.unrouted ? `Fitted no table: ${reject.reason}` : reject.reason,
    element("code", reject.cut ? `${reject.payload} … (cut)` : reject.payload),
    reject.topic,
  ]);
  table("rejects", ["Time", "Reason", "Payload", "Topic"], rows, "None");
}

export function verdict(found) {
  const { trial } = found, rival = trial || found.ahead ? "the baseline" : "the behaviour in the data";
  const says = found.verdict === "not enough evidence"
    ? `There is not enough evidence that the policy is better or worse than ${rival}.`
    : `The policy is ${found.verdict} than ${rival}.`;
  const interval = ({ low, high }) => `90% interval ${figure(low)} to ${figure(high)}`;
  let details = null;
  if (trial?.difference != null) {
    details = `In a trial of ${counted(trial.pairs, "pair")} of blocks it earned ${figure(trial.policy)} per ${trial.per}, and the baseline ${figure(trial.baseline)}. The difference is ${figure(trial.difference)} (${interval(trial)}).`;
  } else if (trial) {
    details = `The trial has ${counted(trial.pairs, "pair")} of blocks, and needs 3.`;
  } else if (found.ahead) {
    const { savings } = found.ahead;
    details = `In ${figure(savings.days)} days it would have saved ${figure(savings.amount)} (${interval(savings)}), which is ${share(found.ahead.share)}.`;
  } else if (found.value !== null) {
    details = `Its ${found.measure} is about ${figure(found.value)} (${interval(found)}), against ${figure(found.logged)}. The data covers ${share(found.support)} of its steps.`;
  }
  paragraphs("verdict", [element("strong", says), found.because, details, found.pinned?.summary, ...found.notes, element("span", `As of transition ${count(found.applied)}.`, { class: "soft" })]);
}
