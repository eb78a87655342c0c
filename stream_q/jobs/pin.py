"""Making answers come from an earlier moment. It changes no value, so it works beside a learner."""

import time
from pathlib import Path

from stream_q.ahead import past
from stream_q.ahead.past import Past
from stream_q.control.program import Program
from stream_q.core.errors import StreamQError
from stream_q.core.events import Moment
from stream_q.core.signals import Step
from stream_q.store import database, journal, lineage, moments, pins, signals
from stream_q.store.database import Stored
from stream_q.store.moments import When
from stream_q.store.pins import Pin, PinChange


def pin(data: Path, table: str, to: When) -> Pin | None:
    """None takes the pin out."""
    with database.writing(data, hold=()) as db, db.transaction():
        if db.get("follows") or db.get("bridge") or db.has_keys("fleet/"):
            raise StreamQError(
                f"{data} belongs to a fleet, whose workers cannot be pinned. Use `stream-q fleet "
                "rollback`, or answer from an export with `stream_q.load_policy`."
            )
        stored, found = db.table(table), None
        if to is not None:
            moment = moments.resolve(stored, to)
            if reason := _why_unfit(stored, moment):
                raise StreamQError(f"That moment cannot answer, as {reason}. Choose a later one.")
            is_tag = str(to).strip() in moments.tags(stored)
            found = Pin(str(to).strip() if is_tag else str(moments.spell(stored, moment)), moment)
        if found != pins.in_force(stored):
            pins.add(stored, PinChange(journal.head(stored).applied, time.time(), found))
        return found


def carry_over(earlier: Stored, relearned: Stored) -> str | None:
    """Pin a controller that was learned again at the same time as before. Returns a note on that.

    The time is kept, since an edit may leave no step near it, and a later one may bring them back.
    """
    if not (old := pins.in_force(earlier)):
        return None
    step_time = pins.step_time(earlier)
    if step_time is None:
        step = signals.last_of(earlier, Step, old.moment.applied)
        step_time = step.time if step else old.moment.time
    count = max(signals.count_at(relearned, step_time), journal.first(relearned).applied)
    new = Pin(old.name, journal.at_count(relearned, count))
    pins.add(relearned, PinChange(journal.head(relearned).applied, time.time(), new), step_time)
    return f"It is still pinned at {old.name}, which is now transition {count:,}."


def _why_unfit(stored: Stored, moment: Moment) -> str | None:
    then, now = journal.settings_at(stored, moment), journal.latest_settings(stored)
    if then.interpolates != now.interpolates:
        return f"the table had the method {then.method} then"
    if now.plans_ahead:
        program = Program(stored.name, now)
        steps = Past.of(program, lineage.latest(stored, moment, past.most_steps(program)))
        if not steps.without_faults(program).is_enough_to_fit(program):
            return "the controller has less than a day of steps before it to learn from"
    return None
