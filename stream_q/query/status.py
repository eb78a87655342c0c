"""A table's counters, and whether it is learning."""

import time
from pathlib import Path
from typing import Any

from stream_q.advice import yielded_to
from stream_q.core.events import Moment
from stream_q.methods import drift
from stream_q.methods.health import growth_hint
from stream_q.methods.model import accuracy
from stream_q.query import standing
from stream_q.query.control import days_at
from stream_q.store import clock, database, figures, ignored, moments, pins
from stream_q.store.commit import FOLDER_COUNTERS
from stream_q.store.figures import Summary
from stream_q.store.moments import When

_RATE_SECONDS = 60
_LOSSES = {
    "missing": "numbered transitions never came",
    "restarts": "times a source reused its numbers",
    "qos0": "messages came at QoS 0, where loss cannot be seen",
    "unlearned": 'observations taught nothing: each needs a "reward", and the next "step"',
    "broker_dropped": "messages dropped by the broker, over all its clients",
    "broker_went_back": "times the broker went back in time, to an older save; plain messages "
    "since that save may be lost or doubled",
    "sessions_lost": "times the broker lost the learner's session and its queue",
    "sessions_shared": "times a copy of this folder used its session, and took its messages",
    "maybe_doubled": "messages came again from a broker that is only at-least-once",
    "unrouted": "messages fitted no table; see `stream-q rejects`",
}


def status(
    data: Path | str = "stream-q-data", table: str = "default", at: When = None
) -> dict[str, Any]:
    """Counters and health; `docs/results.md` explains each key."""
    with database.reading(Path(data)) as db:
        stored = db.table(table)
        moment = moments.resolve(stored, at)
        now = time.time() if at is None else moment.time
        summary = figures.summary(stored, moment)
        days = days_at(stored, moment, control, 7) if (control := summary.settings.control) else []
        earlier = figures.step_reward(stored, moment.applied - figures.RECENT_STEPS)
        more: dict[str, Any] = {
            "time": moments.iso(moment.time),
            "earlier_step_reward": earlier,
            "days": days,
        }
        more["moment"], more["zone"] = (
            str(moments.spell(stored, moment)),
            control and control.timezone,
        )
        shared = _shared(db)
        rivals = db.get("rivals", {}) if shared["connected"] and moments.is_now(at) else {}
        host = rivals.get(stored.name, rivals.get("+"))
        more["rival_note"] = None if host is None else yielded_to(host)
        found = _status(summary, now, moment, shared["outage"], is_live=moments.is_now(at))
        return _with_losses(found | shared | more)


def statuses(data: Path | str = "stream-q-data") -> list[dict[str, Any]]:
    """The present status of every table, by name, from stored figures."""
    with database.reading(Path(data)) as db:
        shared, now = _shared(db), time.time()
        return [
            _status(each, now, Moment(each.tally.applied, 0, now), shared["outage"], is_live=True)
            | shared
            for each in figures.summaries(db)
        ]


def folder_status(data: Path | str = "stream-q-data") -> dict[str, Any]:
    """The part of a status that all tables share."""
    with database.reading(Path(data)) as db:
        return _with_losses(_shared(db))


def partitions(data: Path | str = "stream-q-data") -> list[dict[str, Any]]:
    """For a follower's folder: how each partition of its fleet stood when it last looked.

    While the follower has no connection, none is known to be well.
    """
    with database.reading(Path(data)) as db:
        is_current = _shared(db)["connected"]
        return [
            each | ({} if is_current else {"stalled": True}) for each in db.get("partitions", ())
        ]


def _with_losses(found: dict[str, Any]) -> dict[str, Any]:
    losses = [
        {
            "counter": name,
            "count": found[name],
            "meaning": meaning,
            "shared": name in FOLDER_COUNTERS,
        }
        for name, meaning in _LOSSES.items()
        if found.get(name)
    ]
    return found | {"losses": losses}


def _shared(db: database.Database) -> dict[str, Any]:
    counters = {name: db.get(name, 0) for name in FOLDER_COUNTERS}
    outage = standing.outage(db)
    return counters | {
        "size_bytes": db.size(),
        "running": outage != standing.STOPPED,
        "connected": not outage,
        "outage": outage,
    }


def _status(
    summary: Summary, now: float, moment: Moment, outage: str | None, *, is_live: bool
) -> dict[str, Any]:
    stored, first, settings, counters, tally, worked_out = summary
    last, since = tally.last_transition or None, now - _RATE_SECONDS
    recent = tally.applied - first.applied if last and last > since else 0
    if recent and first.time <= since:
        recent = clock.count_since(stored, since, tally.applied)
    evidence = worked_out.evidence + tally.applied - worked_out.applied
    present = standing.present(stored, moment, settings, is_live=is_live, why_down=outage)
    pin = pins.in_force(stored, tally.applied)
    keys = ignored.worrying(ignored.load(stored), tally.episodes)
    return {
        "table": stored.name,
        "applied": tally.applied,
        **counters,
        "episodes": tally.episodes,
        "states": tally.states,
        "actions": list(settings.actions),
        "method": settings.method,
        "plans_ahead": settings.plans_ahead,
        "pinned": pin and pin.name,
        "pinned_applied": pin and pin.moment.applied,
        "alpha": settings.alpha,
        "gamma": settings.gamma,
        "avg_reward": worked_out.avg_reward,
        "avg_steps": worked_out.avg_steps,
        "avg_step_reward": worked_out.avg_step_reward,
        "control": standing.standing(stored, settings, present) if settings.control else None,
        "td_error": worked_out.td_error,
        "policy_change": worked_out.policy_change,
        "coverage": worked_out.coverage,
        "drift": bool(worked_out.drift_in),
        "drift_note": worked_out.drift_in
        and drift.warning(worked_out.drift_within, worked_out.drift_in, settings),
        "rate": recent / min(max(now - first.time, 1), _RATE_SECONDS),
        "last_transition": last and moments.iso(last),
        "idle_seconds": last and max(now - last, 0.0),
        "first_kept": first.applied,
        "ignored_keys": keys,
        "ignored_note": ignored.warning(keys, tally.episodes) if keys else None,
        "hint": growth_hint(
            tally.states, evidence, settings, of_fractions=worked_out.has_fractions
        ),
        "predictions": [each._asdict() for each in worked_out.accuracy],
        "prediction_note": accuracy.warning(worked_out.accuracy),
    }
