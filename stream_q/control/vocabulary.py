"""An action, the payload that commands it, and the report that confirms it are three things."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from stream_q.control.payloads import value_of
from stream_q.control.words import NO_VALUE, meaning
from stream_q.core.controls import Control, Wording
from stream_q.core.labels import Label, spell


class CommandMessage(NamedTuple):
    topic: str
    payload: bytes


class Vocabulary:
    """Raises ValueError if one report would stand for two things."""

    def __init__(self, actions: Sequence[Label], control: Control) -> None:
        self._actions, self._output = frozenset(actions), control.output
        self._by_meaning = {meaning(action): action for action in reversed(actions)}
        self._wordings = {action: Wording(action) for action in actions}
        self._wordings |= {each.action: each for each in control.commands}
        self._reports: dict[Label, Label] = {}
        plain = {meaning(a): a for a, each in self._wordings.items() if each.reports is None}
        for action, wording in self._wordings.items():
            for report in wording.reports or ():
                key = meaning(_as_heard(report))
                other = plain.get(key, self._reports.setdefault(key, action))
                if other != action:
                    raise ValueError(
                        f"the report {spell(report)} would mean both {spell(other)} and "
                        f"{spell(action)}. Give each action its own reports"
                    )
        self._interruptions = {meaning(_as_heard(each)) for each in control.interruptions}
        for report in control.interruptions:
            if (meant := self.reported(_as_heard(report))) in self._actions:
                assert meant is not None
                raise ValueError(
                    f"the report {spell(report)} would mean both {spell(meant)} and an "
                    "interruption. Take it out of one of them"
                )

    def is_interruption(self, report: Label) -> bool:
        return meaning(report) in self._interruptions

    def named(self, name: Label) -> Label | None:
        """The action of that name, in any spelling."""
        return name if name in self._actions else self._by_meaning.get(meaning(name))

    def reported(self, report: Label | None) -> Label | None:
        """The action that a device means; else what it said; None if it says that it has none."""
        if report is None:
            return None
        action = self._reports.get(meaning(report), self.named(report))
        if action is None and meaning(report) not in NO_VALUE:
            return report
        return action

    def command(self, action: Label) -> CommandMessage:
        wording = self._wordings[action]
        payload = spell(action) if wording.send is None else wording.send
        return CommandMessage(wording.topic or self._output, payload.encode())

    def commanded(self, topic: str, payload: bytes) -> Label | None:
        """What someone else's command asks for."""
        heard = _content(payload)
        for action in self._wordings:
            own = self.command(action)
            if own.topic == topic and _content(own.payload) == heard:
                return action
        return self.reported(value_of(payload.decode(errors="replace").strip('" \r\n')))


def _as_heard(report: Label) -> Label:
    heard = value_of(report)
    return report if heard is None else heard


def _content(payload: bytes) -> object:
    """Without what spaces and the order of keys add."""
    try:
        return json.loads(payload)
    except (ValueError, RecursionError):
        return payload.strip().lower()
