"""Messages of transitions: decoding them, and letting each transition into its table once."""

import zlib
from collections.abc import Sequence

from stream_q.core.batching import MANY
from stream_q.core.errors import UsageError
from stream_q.core.events import SettingsChanged
from stream_q.core.transitions import Transition
from stream_q.engine.draft import Draft
from stream_q.engine.envelopes import Transitions
from stream_q.engine.feed import DueReceipt, Feed, RawMessage, RawMessages
from stream_q.engine.outputs import Reply
from stream_q.store.commit import Reject
from stream_q.store.senders import SOURCE
from stream_q.wire import decoders, messages, models
from stream_q.wire.decoders import Messages
from stream_q.wire.messages import Decoded
from stream_q.wire.schema import Bad, RowSchema

_PART = 100  # messages
_UNRELIABLE = "QoS 0 messages can be lost unnoticed. Publish at QoS 1, or see docs/broker.md."


def admit(draft: Draft, envelope: Transitions) -> None:
    if feed := draft.feed(envelope.table):
        _take(feed, envelope)
    elif not envelope.again:
        _create(draft, envelope)


def plain_sender(origin: str) -> str:
    """Plain messages name no source, so their origin stands for one."""
    if len(origin) <= 200:
        return f"topic/{origin}"
    return f"topic/{origin[:200]}/{zlib.crc32(origin.encode())}"


def _create(draft: Draft, envelope: Transitions) -> None:
    """Only a valid transition creates a table."""
    for index, payload in enumerate(envelope.payloads):
        try:
            feed = draft.propose(envelope.table, envelope.time)
        except ValueError as error:
            _turn_away(draft, envelope, payload, str(error))
            continue
        settings = feed.live.settings
        _take(feed, envelope._replace(payloads=[payload]))
        feed.learn()
        if feed.live.tally.applied:
            draft.adopt(feed, settings)
            return _take(feed, envelope._replace(payloads=envelope.payloads[index + 1 :]))
        draft.abandon(feed)
    return None


def _turn_away(draft: Draft, envelope: Transitions, payload: bytes, reason: str) -> None:
    draft.unroute([Reject(envelope.time, envelope.origin, reason, payload)], 1)
    # A numbered source would otherwise wait for its receipt, and resend, for ever.
    if numbered := _decode(envelope, payload, RowSchema()).numbered:
        refusal = models.Receipt(next=0, error=reason)
        draft.outputs.receipts.append(Reply(envelope.table, numbered.source, refusal))


def _take(feed: Feed, envelope: Transitions) -> None:
    plain = plain_sender(envelope.origin)
    if envelope.unreliable:
        feed.count("qos0", len(envelope.payloads), _UNRELIABLE)
    if feed.live.settings.awaits_fields and not (envelope.again or envelope.refusal):
        envelope = envelope._replace(payloads=_from_first_reading(feed, envelope, plain))
    if not (envelope.again or envelope.stored_copy or envelope.refusal):
        return _take_together(feed, envelope, plain)
    for payload in envelope.payloads:
        decoded = _decode(envelope, payload, feed.schema)
        if envelope.again or (envelope.stored_copy and feed.live.sender(plain)):
            _skip(feed, decoded)
        else:
            _take_one(feed, decoded, plain, RawMessage(envelope.time, envelope.origin, payload))
    return None


def _from_first_reading(feed: Feed, envelope: Transitions, plain: str) -> Sequence[bytes]:
    """The messages from the first that tells a model its fields. Those before it are rejects."""
    for index, payload in enumerate(envelope.payloads):
        try:
            feed.adopt_fields(messages.fields_in(payload, feed.schema), envelope.time)
        except ValueError as error:
            decoded = _decode(envelope, payload, feed.schema)
            refused = decoded._replace(rows=[Bad(str(error))] * len(decoded.rows))
            _take_one(feed, refused, plain, RawMessage(envelope.time, envelope.origin, payload))
        else:
            return envelope.payloads[index:]
    return ()


def _take_together(feed: Feed, envelope: Transitions, plain: str) -> None:
    """If they differ, or one is bad, each part is tried alone, down to single messages."""
    time, origin, payloads = envelope.time, envelope.origin, envelope.payloads
    if found := decoders.decode(payloads, feed.schema):
        if found.ignored:
            feed.ignore(found.ignored)
        if found.headers:
            _take_all_numbered(feed, found, envelope)
        else:
            feed.source(plain)
            feed.extend(plain, found.rows, RawMessages(time, origin, payloads, found.starts))
    elif len(payloads) == 1:
        decoded = _decode(envelope, payloads[0], feed.schema)
        _take_one(feed, decoded, plain, RawMessage(time, origin, payloads[0]))
    else:
        size = _PART if len(payloads) > _PART else 1
        for start in range(0, len(payloads), size):
            _take_together(feed, envelope._replace(payloads=payloads[start : start + size]), plain)


def _take_one(feed: Feed, decoded: Decoded, plain: str, raw: RawMessage) -> None:
    feed.ignore(decoded.ignored)
    if decoded.numbered:
        _take_numbered(feed, decoded, decoded.numbered, raw)
    else:
        feed.source(plain)
        feed.add(plain, decoded.rows, raw)


def _take_all_numbered(feed: Feed, found: Messages, envelope: Transitions) -> None:
    """Messages that just follow on are admitted all at once."""
    (rows, starts, headers, _), (time, _, origin, payloads, *_) = found, envelope
    if len(rows) < MANY * len(payloads):  # small parts of a list are quicker to cut
        rows = list(rows)
    streaks, index = _Streaks(feed), 0
    while index < len(headers):
        sent, stop = headers[index], index + streaks.length(headers, starts, index)
        if stop == index:
            streaks.end(sent.source)
            own, raw = (
                rows[starts[index] : starts[index + 1]],
                RawMessage(time, origin, payloads[index]),
            )
            _take_numbered(feed, Decoded(own), sent, raw)
        else:
            own = rows[starts[index] : starts[stop]]
            streaks.extend(sent.source, own)
            raws = RawMessages(time, origin, payloads[index:stop], starts[index : stop + 1])
            feed.extend(SOURCE + sent.source, own, raws)
        index = max(stop, index + 1)
    streaks.end_all()


class _Streaks:
    """For each source, the rows that it has yet to admit, as they simply follow its last."""

    def __init__(self, feed: Feed) -> None:
        self._owed, self._schema = feed.owed, feed.schema
        self._rows: dict[str, Sequence[Transition]] = {}

    def length(self, headers: Sequence[models.Numbered], starts: Sequence[int], first: int) -> int:
        """How many messages from the `first` continue its source's streak."""
        if not (due := self._owed.get(name := headers[first].source)):
            return 0
        shift, runs = (
            due.source.next + len(self._rows.get(name, ())) - starts[first],
            (None, due.source.run),
        )
        for index in range(first, len(headers)):
            sent = headers[index]
            is_next = sent.source == name and sent.seq == shift + starts[index]
            if not is_next or sent.rows or sent.id or sent.run not in runs:
                return index - first
        return len(headers) - first

    def extend(self, name: str, rows: Sequence[Transition]) -> None:
        if isinstance(earlier := self._rows.get(name), list):
            earlier += rows
        else:
            self.end(name)
            self._rows[name] = rows

    def end(self, name: str) -> None:
        if rows := self._rows.pop(name, None):
            source = self._owed[name].source
            source.admit(source.next, len(rows), False, Decoded(rows).checksums(self._schema))

    def end_all(self) -> None:
        for name in list(self._rows):
            self.end(name)


def _decode(envelope: Transitions, payload: bytes, schema: RowSchema) -> Decoded:
    if envelope.refusal:
        return Decoded([Bad(envelope.refusal)])
    return messages.decode(payload, schema, envelope.first_row)


def _skip(feed: Feed, decoded: Decoded) -> None:
    """Count a message that is already stored. A numbered one still gets its receipt."""
    feed.count("duplicates", len(decoded.rows))
    if decoded.numbered:
        _owe(feed, decoded.numbered.source)


def _owe(feed: Feed, source: str) -> DueReceipt:
    if source not in feed.owed:
        feed.owed[source] = DueReceipt(feed.source(SOURCE + source))
    return feed.owed[source]


def _take_numbered(feed: Feed, decoded: Decoded, sent: models.Numbered, raw: RawMessage) -> None:
    due, rows = _owe(feed, sent.source), decoded.rows
    if not due.source.is_open_to(sent.run, len(rows)):
        return
    verdict = due.source.admit(sent.seq, len(rows), sent.ordered, decoded.checksums(feed.schema))
    due.gap, due.id = due.gap or verdict.held, sent.id or due.id
    if verdict.held:
        return
    if verdict.restarted:
        text = f"Source {sent.source!r} reused number {sent.seq} for new content."
        feed.count("restarts", 1, f"{text} Taking that for a reboot; name each run anew.")
    if verdict.missing:
        text = f"{verdict.missing:,} transitions of {sent.source!r} are missing before {sent.seq}."
        feed.count("missing", verdict.missing, f'{text} Resend with "ordered": true to lose none.')
    if verdict.duplicates:
        text = f"Skipped numbers of {sent.source!r} from {sent.seq} that are too old to compare."
        warning = f"{text} If it has rebooted, name each run anew." if verdict.unchecked else ""
        feed.count("duplicates", verdict.duplicates, warning)
    if sent.grid:
        _lay_out(feed, sent.grid, raw)
    feed.add(SOURCE + sent.source, rows[verdict.duplicates :], raw)
    if sent.rows:
        states = (feed.live.settings.key_of(row[0]) for row in rows if not isinstance(row, Bad))
        due.states.update(dict.fromkeys(states))


def _lay_out(feed: Feed, grid: str, raw: RawMessage) -> None:
    try:
        if (settings := feed.live.settings.updated({"grid": grid})) != feed.live.settings:
            feed.note(SettingsChanged(settings), raw.time)
    except UsageError as error:
        feed.reject(raw, str(error))
