"""Answering devices and live views: `act`, `observe` and `read`."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_json

from stream_q.control.devices import Device, Observation
from stream_q.core import discovery, limits, policy
from stream_q.core.labels import Label, check_name
from stream_q.core.numbering import Numbering
from stream_q.core.policy import Choice
from stream_q.core.settings import Settings
from stream_q.engine.draft import Draft
from stream_q.engine.envelopes import Request
from stream_q.engine.feed import Feed, RawMessage
from stream_q.engine.outputs import Reply
from stream_q.store.senders import DEVICE
from stream_q.wire import messages, models
from stream_q.wire.schema import RowSchema

_REQUEST_BYTES = 2**18
_REPLY_BYTES = 128
_READ_CELLS = 2**17
_SAMPLED_STATES = 100  # of the first and of the last, which tell what kind a table has


class _Question(NamedTuple):
    """An observation that was taken in, and waits for its action."""

    request: Request
    feed: Feed
    device: Device
    seen: Observation
    legal: Sequence[int]

    def answer(self) -> Choice:
        request, feed, device, seen, legal = self
        choice = Choice(None)
        if seen.state is not None and not seen.ends:
            key = seen.reading if seen.reading and feed.live.settings.interpolates else seen.state
            choice = feed.choose(key, legal, request.time, request.draws)
        device.remember(seen, choice, request.time, told=not request.is_relayed)
        return choice


def answer(draft: Draft, requests: Iterable[Request], listening_since: float) -> None:
    """Devices that ask together are all heard, then learned from as one batch, then answered."""
    for together in _rounds(requests):
        heard = [_hear(draft, request, listening_since) for request in together]
        for request, (body, echo) in zip(together, heard, strict=True):
            if isinstance(body, _Question):
                body = body.answer()
            if isinstance(body, Choice):
                echo |= {"exploring": True} if body.exploring else {}
                body = models.Action(action=body.action, **echo)
            draft.answer(Reply(request.table, request.sender, body))


def _rounds(requests: Iterable[Request]) -> Iterator[Collection[Request]]:
    """No device is in a round twice, as its next observation follows from its answer."""
    together: dict[tuple[str, str], Request] = {}
    for request in requests:
        if (device := (request.table, request.sender)) in together:
            yield together.values()
            together = {}
        together[device] = request
    yield together.values()


def _hear(
    draft: Draft, request: Request, listening_since: float
) -> tuple[_Question | Choice | models.Action | models.Rows, dict[str, Any]]:
    """Also returns what the reply is to echo."""
    echo: dict[str, Any] = {}
    try:
        check_name(request.sender, "device")
        if len(request.payload) > _REQUEST_BYTES:
            raise ValueError("a request is limited to 256 KiB")
        asked = messages.parse_request(request.payload)
        if (key := "step" if request.kind == "observe" else "id") in asked:
            echo[key] = asked[key]
        settings = draft.settings_of(request.table)
        if settings.awaits_fields and request.kind != "read":
            settings = settings.with_fields(
                messages.fields_in_request(asked, RowSchema.of(settings))
            )
        if request.kind == "observe":
            return _observe(draft, request, settings, asked, listening_since), echo
        if request.kind == "act":
            return _act(draft, request, settings, asked), echo
        return _read(draft, request.table, settings, models.Read.model_validate(asked), echo), echo
    except ValueError as error:
        return _refuse(draft, request, models.reason(error), echo), echo


def _refuse(
    draft: Draft, request: Request, reason: str, echo: dict[str, Any]
) -> models.Action | models.Rows:
    if request.kind == "read":
        return models.Rows(error=reason, **echo)
    if feed := draft.feed(request.table):
        feed.reject(RawMessage(request.time, request.origin, request.payload), reason)
        if request.kind == "observe" and len(request.sender) <= limits.NAME_BYTES:
            feed.device(request.sender).miss()
    room = _REPLY_BYTES - len(to_json({"action": None, "error": ""} | echo))
    return models.Action(action=None, error=_clip(reason, room), **echo)


def _row(draft: Draft, table: str, settings: Settings, state: Label) -> models.StateRow:
    if feed := draft.feed(table):
        return feed.row(state)
    width = len(settings.actions)
    return models.StateRow(state=state, q=[0.0] * width, visits=[0] * width)


def _read(
    draft: Draft, table: str, settings: Settings, asked: models.Read, echo: dict[str, Any]
) -> models.Rows:
    if not asked.states:
        if (feed := draft.feed(table)) and not feed.live.answering.method.is_solved:
            echo = echo | {"behind": True}
        return models.Rows(settings=settings.options(), **echo)
    if len(asked.states) * len(settings.actions) > _READ_CELLS:
        raise ValueError(f"a read is limited to {_READ_CELLS:,} cells")
    if settings.awaits_fields:
        settings = settings.with_fields(discovery.fields_in(asked.states[0]))
    schema = RowSchema(bins=settings.bins)
    states = [settings.key_of(schema.measured("state", state)) for state in asked.states]
    for state in states:
        _refuse_many_states(draft, table, settings, state)
    return models.Rows(rows=[_row(draft, table, settings, state) for state in states], **echo)


def _act(draft: Draft, request: Request, settings: Settings, body: dict[str, Any]) -> Choice:
    asked = messages.act(body, RowSchema.of(settings))
    legal, state = policy.legal_numbers(settings, asked.actions), settings.key_of(asked.state)
    _refuse_many_states(draft, request.table, settings, state)
    if asked.explore and (feed := draft.feed(request.table)):
        return feed.choose(state, legal, request.time, request.draws)
    row = _row(draft, request.table, settings, state)
    if asked.explore:
        return policy.choose(row.q, row.visits, legal, settings, 0, request.draws)
    return Choice(policy.best_or_fallback(row.q, row.visits, legal, settings))


def _refuse_many_states(draft: Draft, table: str, settings: Settings, state: Label) -> None:
    """The states of a vector environment, all in one array, would pass for one unseen label."""
    if settings.bins or not isinstance(state, tuple) or len(state) < 2:
        return
    live = draft.find(table)
    if live and state in live.states:
        return
    known = live.states.labels if live else []
    sample = [*known[:_SAMPLED_STATES], *known[-_SAMPLED_STATES:]]
    if settings.states or (sample and all(isinstance(each, int | float) for each in sample)):
        raise ValueError(
            f"this table's states are single numbers, not lists of {len(state)}; "
            "ask for one state at a time"
        )


def _observe(
    draft: Draft,
    request: Request,
    settings: Settings,
    asked: dict[str, Any],
    listening_since: float,
) -> _Question | Choice:
    schema, now = RowSchema.of(settings), request.time
    seen = messages.observation(asked, schema)
    legal = policy.legal_numbers(settings, seen.actions)
    if seen.action is not None:
        policy.legal_numbers(settings, [seen.action])
    if seen.state is not None and settings.states:
        Numbering(declared=settings.states).check(seen.state)
    if not (feed := draft.feed(request.table)):  # only now, so that a bad request creates none
        feed = draft.open_new(request.table, now)
    if feed.live.settings.awaits_fields:
        feed.adopt_fields(settings.bins, now)
    if keys := messages.ignored_in(asked, schema):
        feed.ignore(keys)
    device = feed.device(request.sender)
    if earlier := device.retry(seen, now, told=not request.is_relayed):
        return earlier.choice
    if device.time < listening_since:
        device.miss()
    if transition := device.join(seen, now, settings.max_silence):
        feed.add(
            DEVICE + request.sender, [transition], RawMessage(now, request.origin, request.payload)
        )
    elif why := device.why_fruitless(seen, now, settings.max_silence):
        text = f"The observations of device {request.sender!r} teach nothing, as {why}."
        feed.count("unlearned", 1, f"{text} See docs/devices.md.")
    device.episode.broken |= not transition
    return _Question(request, feed, device, seen, legal)


def _clip(text: str, room: int) -> str:
    """As much of a text as takes `room` bytes in JSON."""
    text = text[: max(room, 0)]
    while text and len(to_json(text)) - 2 > room:
        text = text[:-1]
    return text
