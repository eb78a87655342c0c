"""Putting off the learning, for a commit that has a message or two for each of very many tables.

Most of what learning costs is for each table and not for each transition. So such messages are
only checked and stored. A table learns all that has gathered when it is next needed.
"""

from collections import Counter
from collections.abc import Sequence

from pydantic_core import to_json

from stream_q.core.numbering import Numbering
from stream_q.core.settings import Settings
from stream_q.core.transitions import Transition
from stream_q.engine.admit import plain_sender
from stream_q.engine.draft import Draft
from stream_q.engine.envelopes import Envelope, Transitions
from stream_q.store import ignored
from stream_q.store.commit import Deferred
from stream_q.wire import decoders, messages
from stream_q.wire.messages import Decoded
from stream_q.wire.schema import Bad, RowSchema

MANY_TABLES = 200
_FEW_BYTES = 512
_SMALL_STATES = 5_000  # a query has to learn them too, and that takes the whole table


def candidates(envelopes: Sequence[Envelope]) -> set[str]:
    """If they are many, the tables with just one envelope, which nothing can then overtake."""
    if len(envelopes) < MANY_TABLES:
        return set()
    counts = Counter([getattr(each, "table", "") for each in envelopes])
    single = {table for table, count in counts.items() if count == 1}
    return single if len(single) >= MANY_TABLES else set()


def defer(draft: Draft, envelope: Transitions) -> bool:
    """Returns False, having changed nothing, unless all of it is sure to be learned."""
    time, name, origin, payloads, again, stored_copy, unreliable, _, refusal = envelope
    if again or stored_copy or unreliable or refusal:
        return False
    live = draft.find(name)
    if live and (live.tally.labels > _SMALL_STATES or live.was_set_back(time)):
        return False
    try:
        settings = live.settings if live else draft.check_new(name)
    except ValueError:
        return False
    if settings.bins or not draft.has_ample_room(len(settings.actions)):
        return False
    transitions = _valid(payloads, settings, live.ignored if live else ())
    if not transitions or (ends := _ends_if_fitting(transitions, settings)) is None:
        return False
    live = live or draft.create(name, settings, time)
    rest = len(transitions), ends, plain_sender(origin), to_json(transitions)
    draft.defer(live, Deferred(live.stored.id, live.stamp(time), *rest))
    return True


def _valid(
    payloads: Sequence[bytes], settings: Settings, known: tuple[str, ...]
) -> list[Transition] | None:
    if max(map(len, payloads), default=0) > _FEW_BYTES:
        return None
    schema = RowSchema(settings.fields)
    if together := decoders.decode(payloads, schema):
        decoded = [Decoded(together.rows, next(iter(together.headers), None), together.ignored)]
    else:
        decoded = [messages.decode(payload, schema) for payload in payloads]
    found: list[Transition] = []
    for rows, numbered, keys in decoded:
        good = [row for row in rows if not isinstance(row, Bad)]
        if numbered or len(good) < len(rows) or (keys and ignored.merged(known, keys) != known):
            return None
        found += good
    return found


def _ends_if_fitting(transitions: list[Transition], settings: Settings) -> int | None:
    """How many end an episode; or None if the table would refuse one."""
    actions, states, ends = settings.action_numbers, settings.states, 0
    for each in transitions:
        if each[1] not in actions:
            return None
        if states and not all(map(Numbering(declared=states).allows, (each[0], each[3]))):
            return None
        if len(each) == 7 and not actions.keys() >= set(each[6] or ()):
            return None
        ends += each[4] or (len(each) == 7 and each[5])
    return ends
