"""Evidence from a log that is not the table's own, less what also taught the table."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from stream_q.core import traits
from stream_q.core.batching import to_batch
from stream_q.core.columns import actions_in
from stream_q.core.events import Moment
from stream_q.core.labels import order
from stream_q.core.numbering import Numbering
from stream_q.core.settings import Settings
from stream_q.core.transitions import Batch
from stream_q.files.logs_in import BadRow, Log
from stream_q.methods.outcomes import Outcomes
from stream_q.methods.table import Table
from stream_q.query import held_out, overlap
from stream_q.query.held_out import (
    Evidence,
    Part,
    SentTransitions,
    by_reading,
    counted_into,
    most_scored,
)
from stream_q.store import journal, lineage
from stream_q.store.database import Stored
from stream_q.wire.schema import RowSchema

_IN_ORDER = 0.9  # the share of a log's moves that its next row must go on from


def evidence_from(
    stored: Stored, moment: Moment, log: Log, states: Numbering, table: Table, skip_bad: bool
) -> tuple[Evidence, int]:
    """Also returns how many of the log's transitions are left out, as they taught the table."""
    settings = log.completed(journal.settings_at(stored, moment))
    batches, kinds, most = list[Batch](), [], most_scored(stored, settings)
    actions = dict(settings.action_numbers)
    for chunk in log.chunks(RowSchema.of(settings)):
        unknown = () if settings.interpolates else actions_in(chunk.rows)  # to the table, perhaps
        for action in sorted(unknown, key=order):
            actions.setdefault(action, len(actions))
        batch, refused = to_batch(chunk.rows, states, actions, settings.bins)
        for line, cause, _ in () if skip_bad else chunk.all_bad(refused):
            raise BadRow(log.place(line), cause)
        batches.append(batch)
        kinds.append(chunk.kinds_without(refused))
        # The end of a sorted log is no fair sample of it.
        if sum(each.size for each in batches[1:]) >= most and _is_in_order(batches[0], settings):
            del batches[0], kinds[0]
    names = [traits.attached("file/", each) for each in log.traits.kinds()]
    whole = SentTransitions(Batch.join(batches), np.concatenate(kinds).astype(np.int64), names)
    taught = _taught(stored, moment, whole.batch, settings)
    own = whole.only(~taught)
    outcomes = counted_into(Outcomes(len(actions)), own.batch)
    return Evidence(own, outcomes, lambda: [Part(table, outcomes.sums)]), int(taught.sum())


def _is_in_order(batch: Batch, settings: Settings) -> bool:
    records = (by_reading(batch) if settings.interpolates else batch).records
    rows, following = records[:-1], records[1:]
    moves = (rows["end"] == 0) & (rows["next_state"] != rows["state"])
    goes_on = rows["next_state"] == following["state"]
    return bool(np.count_nonzero(goes_on & moves) > _IN_ORDER * np.count_nonzero(moves))


def _taught(stored: Stored, moment: Moment, log: Batch, settings: Settings) -> NDArray[np.bool_]:
    """Which of a log's transitions are in the journal, which is read a part at a time."""
    taught = np.zeros(log.size, bool)
    for learned in _journal_parts(stored, moment, max(held_out.MOST_SCORED, log.size)):
        if not (rest := log.only(~taught)).size:
            break
        if settings.interpolates:
            taught[~taught] = overlap.repeated(by_reading(rest), by_reading(learned))
        else:
            taught[~taught] = overlap.taught(rest, learned)
    return taught


def _journal_parts(stored: Stored, moment: Moment, least: int) -> Iterator[Batch]:
    batches, size = [], 0
    for origin, upto in lineage.spans(stored, moment):
        for item in journal.read(stored, origin.moment, upto):
            if isinstance(item, journal.Stretch):
                batches.append(item.segment.batch)
                size += item.segment.size
            if size >= least:
                yield Batch.join(batches)
                batches, size = [], 0
    if size:
        yield Batch.join(batches)
