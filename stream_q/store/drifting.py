"""Looking for drift in a journal: its latest transitions, beside samples of earlier ones."""

from stream_q.core.events import Moment, Passes, Rollback, Start
from stream_q.core.settings import Settings
from stream_q.methods import drift
from stream_q.methods.drift import Drift
from stream_q.store import journal
from stream_q.store.database import Stored
from stream_q.store.segments import Segment

_LATEST, _SAMPLE = 8_000, 2_000
_AGES = (16_000, 64_000, 256_000)
_HALF_LIVES = 10  # what is older has faded from a plan, so differing from it is no news


def checkpoint(applied: int) -> int:
    """The count at which drift was last looked for, as that is not worth doing at every one."""
    return applied - applied % (10 if applied < 2_000 else 50)


def look(stored: Stored, moment: Moment, settings: Settings) -> Drift | None:
    if settings.plans_ahead:  # its model follows the seasons, and its rewards follow the prices
        return None
    stop, start = moment.applied, 0
    for (applied, _, _), event in journal.landmarks(stored, moment):
        if isinstance(event, Passes) and applied >= stop:
            stop = event.origin  # passes are no outcomes
        elif isinstance(event, Start | Rollback | Passes):
            start = applied
            break
    stop = checkpoint(stop)
    reach = (
        max(_HALF_LIVES * settings.half_life, drift.RECENT[3]) if settings.half_life else _AGES[-1]
    )
    start = max(start, stop - int(reach))
    if stop - start <= drift.RECENT[0]:
        return None
    begins = sorted({max(stop - age, start) for age in (*_AGES, _LATEST)})
    ends = [min(begin + _SAMPLE, later) for begin, later in zip(begins, begins[1:], strict=False)]  # noqa: RUF007
    segments = [
        item.segment
        for begin, end in zip(begins, [*ends, stop], strict=True)
        for item in journal.read(
            stored, journal.at_count(stored, begin), journal.at_count(stored, end)
        )
        if isinstance(item, journal.Stretch)
    ]
    return drift.detect(Segment.join(segments).batch, settings)
