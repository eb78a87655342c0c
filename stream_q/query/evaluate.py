"""Would this policy beat what we do now? It is never scored on the transitions that taught it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from stream_q.core.arrays import Floats, Integers
from stream_q.core.errors import UsageError
from stream_q.core.events import Moment
from stream_q.core.kinds import DAY
from stream_q.core.labels import Label
from stream_q.core.numbering import Numbering
from stream_q.core.policy import tried
from stream_q.core.settings import Settings
from stream_q.core.transitions import DONE
from stream_q.methods import assumptions, returns
from stream_q.methods.empirical import HIGHEST_GAMMA, EmpiricalModel
from stream_q.methods.judgement import (
    LEAST_OUTCOMES,
    HeldOutFold,
    Interval,
    Judgement,
    Verdict,
    has_no_chance,
)
from stream_q.methods.model.method import Model
from stream_q.methods.outcomes import END, FIRST_STATE
from stream_q.methods.solver import best_cells
from stream_q.methods.table import Table
from stream_q.query import control, held_out, suspects
from stream_q.query.foresight import Foreseen, Foresight
from stream_q.query.overtaking import Overtaking, overtaking
from stream_q.query.simulation import simulated
from stream_q.store import database, journal, labels, moments, pins, planning
from stream_q.store.database import Stored
from stream_q.store.moments import When

if TYPE_CHECKING:
    from stream_q.files.logs_in import Log

_UNDECIDED: Verdict = "not enough evidence"
_NO_TRANSITIONS = (
    "The table's values rest on no stored transitions, so it cannot be scored on those. Give a "
    "log with --on."
)
_ONE_ACTION = (
    "The data has only one action in each state, so there is nothing to compare it with. "
    "Try other actions now and then."
)
_SHORT_TRIAL = "The trial is too short to show a difference. Let it run on."
_SIMULATED = (
    "The policy was played in models of the data, within the episodes' time limit. A rare "
    "catastrophe may be missing from that data."
)
_OVERLAP = "The two intervals overlap. More transitions would narrow them."
_UNSUPPORTED = "The policy goes where the data has too little. Let it explore there."
_WITHIN_DOUBT = "What the plan would have saved is within the model's doubt."
_WELL_SUPPORTED = 0.9
_MISFIT = 4.0  # standard errors


class Wanted(TypedDict):
    state: Label
    action: Label | None  # the policy's, if it has one there
    transitions: int


class Evaluation(TypedDict):
    table: str
    applied: int
    transitions: int  # that it was scored on
    measure: str
    gamma: float
    observed: float | None  # the logged episodes' mean return, or the mean reward if none ends
    value: float | None
    low: float | None
    high: float | None
    logged: float | None
    logged_low: float | None
    logged_high: float | None
    support: float
    logged_actions: int  # the most that the data has in any one state
    verdict: Verdict
    because: str | None  # why the evidence is not enough
    more_data: list[Wanted]
    trial: control.Trial | None  # of a controller; a current one's verdict beats the estimate's
    ahead: Foreseen | None  # of a controller that plans ahead
    pinned: Overtaking | None
    notes: list[str]


def evaluate(
    data: Path | str = "stream-q-data",
    table: str = "default",
    at: When = None,
    on: "Log | Path | str | None" = None,
    *,
    skip_bad: bool = False,
) -> Evaluation:
    """From the table's own journal, or from another log. `docs/methods.md` explains each key."""
    if isinstance(on, Path | str):
        from stream_q.files.logs_in import open_log

        with open_log(Path(on)) as log:
            return evaluate(data, table, at, log, skip_bad=skip_bad)
    with database.reading(Path(data)) as db:
        stored = db.table(table)
        moment = moments.resolve(stored, at)
        settings = journal.settings_at(stored, moment)
        if settings.plans_ahead and on:
            raise UsageError(
                "A controller that plans ahead is scored on its history. `train` it on that."
            )
        if settings.plans_ahead:
            return _of_planner(stored, moment, settings)
        states = Numbering(labels.parse(labels.read(stored)))
        learned, notes = planning.table_at(stored, moment), []
        evidence, is_own, pinned = None, False, planning.pinned_at(stored, moment.applied)
        trial = (
            control.trial_at(stored, moment, settings.control)
            if settings.control and not on
            else None
        )
        if on:
            from stream_q.query.other_log import evidence_from  # whose readers are slow to load

            evidence, taught = evidence_from(stored, moment, on, states, learned, skip_bad)
            if taught:
                notes.append(f"{taught:,} of its transitions taught this table, and are left out.")
        if not evidence or not evidence.size:
            if on:
                notes.append("So the table is scored on its own journal, a part at a time.")
            evidence, is_own = held_out.from_journal(stored, moment), True
        measure = "discounted return" if evidence.ends else "reward per step"
        found = _undecided(table, moment, settings, measure, evidence.size, trial, notes)
        found["pinned"] = pinned and overtaking(pinned.pin)
        if evidence.size and isinstance(learned.method, Model):
            _simulate(found, evidence, learned.method, states.labels, is_own=is_own)
            if pinned and isinstance(pinned.table.method, Model) and found["low"] is not None:
                then = simulated(pinned.table.method, evidence, states.labels, is_own=False)
                if not isinstance(then, str):
                    is_above = found["low"] > then.policy.high
                    found["pinned"] = overtaking(pinned.pin, then.policy.value, overtaken=is_above)
        elif evidence.size:
            _estimate(found, evidence, learned, settings, states.labels, pinned)
        return _with_trial(found)


def _undecided(
    table: str,
    moment: Moment,
    settings: Settings,
    measure: str,
    size: int,
    trial: control.Trial | None,
    notes: list[str],
) -> Evaluation:
    return Evaluation(
        table=table,
        applied=moment.applied,
        transitions=size,
        measure=measure,
        gamma=settings.gamma,
        observed=None,
        value=None,
        low=None,
        high=None,
        logged=None,
        logged_low=None,
        logged_high=None,
        support=0.0,
        logged_actions=0,
        verdict=_UNDECIDED,
        because=_NO_TRANSITIONS,
        trial=trial,
        ahead=None,
        pinned=None,
        more_data=[],
        notes=notes,
    )


def _of_planner(stored: Stored, moment: Moment, settings: Settings) -> Evaluation:
    """Against its baseline, whoever ran the device."""
    assert settings.control
    sight = Foresight(stored, moment, settings)
    trial = control.trial_at(
        stored, moment, settings.control, None if sight.why_unproven else sight.corrected
    )
    found = _undecided(stored.name, moment, settings, "reward per day", sight.past.size, trial, [])
    found["gamma"] = 1.0
    if pin := pins.in_force(stored, moment.applied):
        found["pinned"] = sight.against(pin)
    if sight.why_unproven:
        found["because"] = f"There is no estimate: {sight.why_unproven}."
        return found
    found["ahead"] = ahead = sight.foreseen()
    saved = ahead["savings"]
    found["logged"] = usual = saved["baseline"] / saved["days"]
    found["value"], found["low"], found["high"] = (
        usual + each / saved["days"] for each in (saved["amount"], saved["low"], saved["high"])
    )
    found["observed"] = float(sight.past.rewards.mean()) * DAY / (settings.control.every or DAY)
    found["verdict"] = (
        "better" if saved["low"] > 0 else "worse" if saved["high"] < 0 else _UNDECIDED
    )
    found["because"] = _WITHIN_DOUBT if found["verdict"] == _UNDECIDED else None
    return _with_trial(found)


def _with_trial(found: Evaluation) -> Evaluation:
    if (trial := found["trial"]) and trial["current"]:
        found["verdict"] = _measured(trial)
        found["because"] = _SHORT_TRIAL if found["verdict"] == _UNDECIDED else None
    return found


def _simulate(
    found: Evaluation,
    evidence: held_out.Evidence,
    model: Model,
    states: list[Label],
    *,
    is_own: bool,
) -> None:
    evidence.tell_readings_apart()
    found["observed"] = returns.observed(evidence.records, evidence.episodes)
    found["logged_actions"] = len(np.unique(evidence.records["action"]))
    if isinstance(result := simulated(model, evidence, states, is_own=is_own), str):
        found["because"] = result
        return
    policy, logged, found["support"], doubt = result
    found["value"], found["low"], found["high"] = policy
    found["logged"], found["logged_low"], found["logged_high"] = logged
    if doubt or found["logged_actions"] == 1:
        found["because"] = doubt or _ONE_ACTION
    elif policy.low > logged.high or policy.high < logged.low:
        found["verdict"], found["because"] = "better" if policy.low > logged.high else "worse", None
        found["notes"].append(_SIMULATED)
    else:
        found["because"] = _OVERLAP if found["support"] > _WELL_SUPPORTED else _UNSUPPORTED


def _estimate(
    found: Evaluation,
    evidence: held_out.Evidence,
    learned: Table,
    settings: Settings,
    states: list[Label],
    pinned: planning.Pinned | None,
) -> None:
    model = EmpiricalModel(
        evidence.outcomes, len(states), settings.gamma if evidence.ends else HIGHEST_GAMMA
    )
    chosen, records = _policy(model, learned, settings), evidence.records
    judgement = _judge(evidence, model, chosen, settings)
    found["support"] = judgement.support
    found["logged_actions"] = int(np.bincount(model.states).max())
    found["observed"] = returns.observed(records, evidence.episodes)
    found["verdict"], found["because"] = judgement.verdict()
    least, most = returns.possible(records, model.gamma if evidence.ends else 0.0)
    policy, logged = map(judgement.interval, (judgement.policy, judgement.logged))
    if doubt := _broken_assumption(evidence, model, judgement, settings):
        policy = Interval(policy.value, least, most)
    if doubt or found["logged_actions"] == 1:
        found["verdict"], found["because"] = _UNDECIDED, doubt or _ONE_ACTION
    found["value"], found["low"], found["high"] = np.clip(policy, least, most).tolist()
    logged_figures = np.clip(logged, least, most).tolist()
    found["logged"], found["logged_low"], found["logged_high"] = logged_figures
    if pinned:
        folds = [HeldOutFold(_policy(model, pinned.table, settings), model.sums)]
        then = Judgement(model, folds, _starts(model, evidence), ends=evidence.ends)
        value = float(np.clip(then.interval(then.policy).value, least, most))
        is_above = not doubt and judgement.is_clearly_above(then)
        found["pinned"] = overtaking(pinned.pin, value, overtaken=is_above)
    actions = [*settings.actions, None]
    found["more_data"] = [
        Wanted(
            state=states[model.node_states[node]],
            action=actions[chosen[node] % model.width if chosen[node] >= 0 else -1],
            transitions=round(count),
        )
        for node, count in ([] if doubt else judgement.gaps())
    ]
    if found["verdict"] != _UNDECIDED and not (found["trial"] and found["trial"]["current"]):
        found["notes"] += _caveats(evidence, model, judgement)


def _judge(
    evidence: held_out.Evidence, model: EmpiricalModel, chosen: Integers, settings: Settings
) -> Judgement:
    starts, states = _starts(model, evidence), evidence.records["state"]
    if not has_no_chance(model):
        trials = [HeldOutFold(_policy(model, p.table, settings), p.sums) for p in evidence.parts()]
        return Judgement(model, trials, starts, ends=evidence.ends)
    judgement = Judgement(model, [HeldOutFold(chosen, model.sums)], starts, ends=evidence.ends)
    surplus = np.maximum(evidence.surplus(model.rows), 0)
    is_rare_start = (evidence.episodes.previous < 0) & (surplus[states] == 1)
    if evidence.ends and is_rare_start.any():
        left_out = (
            (FIRST_STATE + np.unique(states[is_rare_start & rows]), _policy(model, table, settings))
            for table, _, rows in evidence.parts()
            if rows is not None
        )
        judgement.allow_for_new_starts(left_out, int(surplus.sum()))
    return judgement


def _broken_assumption(
    evidence: held_out.Evidence, model: EmpiricalModel, judgement: Judgement, settings: Settings
) -> str | None:
    records, gamma = evidence.records, model.gamma
    cells = records["state"].astype(np.int64) * model.width + records["action"]
    onward = np.where(records["end"] == DONE, END, records["next_state"] + FIRST_STATE)
    rewards, estimates = records["reward"], (judgement.policy, judgement.logged)
    outcomes = np.array([rewards, *(rewards + gamma * each.values[onward] for each in estimates)])
    candidates = list(suspects.suspects(evidence, cells, settings))
    actions = records["action"].astype(np.int64)
    if culprit := assumptions.culprit(cells, actions, outcomes, candidates):
        return culprit.complaint
    if not evidence.ends or settings.half_life:
        return None
    values = judgement.logged.values[FIRST_STATE:]
    real, expected = returns.discounted(records, evidence.episodes, values, gamma)
    error = np.std(real - expected) / len(real) ** 0.5 + 1e-6 * np.abs(real).mean()
    if len(real) < LEAST_OUTCOMES or abs(np.mean(real - expected)) <= _MISFIT * error:
        return None
    return (
        f"The state hides something that matters: by the counts the logged episodes should have "
        f"returned {expected.mean():.4g}, and they returned {real.mean():.4g}. "
        f"{suspects.remedy(settings)}"
    )


def _caveats(
    evidence: held_out.Evidence, model: EmpiricalModel, judgement: Judgement
) -> Iterator[str]:
    if evidence.ends and model.gamma < HIGHEST_GAMMA:
        limit = returns.time_limit(evidence.records, evidence.episodes)
        policy, logged = judgement.without_discount(limit)
        if (policy - logged) * judgement.lead < 0:
            yield (
                f"Without discounting, the verdict turns round: the policy earns {policy:.4g} an "
                f"episode, and the logged behaviour {logged:.4g}. So gamma {model.gamma:g} decides "
                "it. If later rewards count as much, retrain with a higher --gamma."
            )
    if judgement.lead > 0:
        yield (
            f"A catastrophe that comes less than once in {judgement.rarest_seen():,.0f} of the "
            "policy's steps may be missing from this data."
        )


def _measured(trial: control.Trial) -> Verdict:
    if (trial["low"] or 0) > 0:
        return "better"
    return "worse" if (trial["high"] or 0) < 0 else _UNDECIDED


def _policy(model: EmpiricalModel, table: Table, settings: Settings) -> Integers:
    """The cell that a table would answer with in each of the model's nodes, or -1."""
    table.reserve(model.rows)
    values = np.full((model.width, model.rows), -np.inf)
    values[: table.width] = np.where(tried(table.q, table.visits), table.q, -np.inf)[: model.rows].T
    if settings.fallback is not None:
        row = values[settings.action_numbers[settings.fallback]]
        np.maximum(row, -np.finfo(float).max, out=row)
    return best_cells(model, values)


def _starts(model: EmpiricalModel, evidence: held_out.Evidence) -> Floats:
    """An episode starts where more steps leave a state than arrive in it, in whatever order."""
    leaving = np.bincount(model.states, model.counts, model.rows)
    surplus = np.maximum(evidence.surplus(model.rows), 0) if evidence.ends else leaving
    shares = np.zeros(model.size)
    shares[FIRST_STATE : FIRST_STATE + model.rows] = surplus if surplus.any() else leaving
    shares /= shares.sum()
    return shares
