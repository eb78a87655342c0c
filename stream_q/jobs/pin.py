"""Making answers come from an earlier moment. It changes no value, so it works beside a learner."""

import time
from pathlib import Path

from stream_q.ahead.past import FIRST_SECONDS
from stream_q.core.errors import StreamQError
from stream_q.core.events import Moment
from stream_q.store import clock, database, journal, moments, pins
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
    """Pin a table that was learned again at the same time as before. Returns a note on that."""
    if not (old := pins.in_force(earlier)):
        return None
    head = journal.head(relearned)
    is_alike = head.applied == journal.head(earlier).applied
    moment = (
        journal.at_count(relearned, old.moment.applied)
        if is_alike
        else clock.at_time(relearned, old.moment.time)
    )
    moment = moment or journal.first(relearned)
    pins.add(relearned, PinChange(head.applied, time.time(), Pin(old.name, moment)))
    return f"It is still pinned at {old.name}, which is now transition {moment.applied:,}."


def _why_unfit(stored: Stored, moment: Moment) -> str | None:
    then, now = journal.settings_at(stored, moment), journal.latest_settings(stored)
    if then.interpolates != now.interpolates:
        return f"the table had the method {then.method} then"
    if (
        now.control
        and now.plans_ahead
        and moment.applied * (now.control.every or 0) < FIRST_SECONDS
    ):
        return "the controller had less than a day to learn from"
    return None
