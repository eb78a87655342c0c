"""Every table in a line, with those in trouble first."""

import time
from pathlib import Path
from typing import TypedDict

from stream_q.methods.model import accuracy
from stream_q.query.standing import left_out, outage
from stream_q.store import database, figures, rejects, senders, signals
from stream_q.store.figures import Summary

_LEAST_SILENCE, _USUAL_GAPS = 60, 20
_REJECTING_SECONDS = 3600


class OverviewRow(TypedDict):
    table: str
    trouble: list[str]
    method: str
    mode: str | None
    applied: int
    states: int
    rejected: int
    reward: float | None  # per episode, or else per step
    idle_seconds: float | None


def overview(data: Path | str = "stream-q-data") -> list[OverviewRow]:
    """From stored figures. Tables that have learned nothing come last."""
    with database.reading(Path(data)) as db:
        now, fed, rejected = time.time(), senders.tables_with_any(db), rejects.last_times(db)
        why_down = outage(db)
        found = [
            _line(each, now, each.stored.id in fed, rejected.get(each.stored.id), why_down)
            for each in figures.summaries(db)
        ]
    return sorted(found, key=lambda line: (-len(line["trouble"]), not line["states"]))


def _line(
    summary: Summary, now: float, is_fed: bool, rejected_at: float | None, why_down: str | None
) -> OverviewRow:
    stored, first, settings, counters, tally, worked_out = summary
    standing = signals.standing(stored) if settings.control else None
    if standing:
        why_down = why_down or left_out(stored)
    last, count = tally.last_transition, tally.applied - first.applied
    usual_gap = max(
        (last - first.time) / max(count, 1), (settings.control and settings.control.every) or 0
    )
    is_silent = is_fed and count and now - last > max(_LEAST_SILENCE, _USUAL_GAPS * usual_gap)
    trouble = {
        why_down or "silent": is_silent or (why_down and standing),
        "rejecting": rejected_at and rejected_at > min(last, now - _REJECTING_SECONDS),
        "drifting": worked_out.drift_in,
        "predicts poorly": accuracy.warning(worked_out.accuracy),
        "stale inputs": standing and not why_down and standing.stale,
        "needs a look": standing and not why_down and len(standing.problems) > bool(standing.stale),
    }
    return OverviewRow(
        table=stored.name,
        trouble=[name for name, applies in trouble.items() if applies],
        method=settings.method,
        mode=standing.mode if standing else None,
        applied=tally.applied,
        states=tally.states,
        rejected=counters["rejected"],
        reward=worked_out.avg_step_reward
        if worked_out.avg_reward is None
        else worked_out.avg_reward,
        idle_seconds=max(now - last, 0.0) if last else None,
    )
