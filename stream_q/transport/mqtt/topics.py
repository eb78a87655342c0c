"""Every topic name, and which table a message is for."""

import re
import secrets
from dataclasses import dataclass
from functools import cached_property

from stream_q.core.errors import UsageError
from stream_q.core.labels import check_name

PREFIX = "stream-q"
DROPPED = "$SYS/broker/publish/messages/dropped"
REQUESTS = ("act", "observe", "read")
_NAMED = ("receipts", "action", "rows", *REQUESTS)
_LEARNERS = "_learners"
_TABLE = "{table}"


@dataclass(frozen=True)
class Topics:
    """`pattern` is where transitions arrive. Without `{table}` in it, they feed `table`."""

    table: str = "default"
    topic: str | None = None
    prefix: str = PREFIX

    def __post_init__(self) -> None:
        check_name(self.table)
        for level in self.prefix.split("/"):
            check_name(level, "prefix")
        if self.pattern.startswith(("$share/", "$queue/")):
            raise UsageError(
                "A shared subscription deals messages out among learners, which breaks their "
                "order. Subscribe directly, and split tables between learners by topic."
            )
        levels = self._levels
        whole = all(lv in ("+", "#", _TABLE) or not set(lv) & set("+#{}") for lv in levels)
        if (
            not whole
            or "#" in levels[:-1]
            or levels.count(_TABLE) > 1
            or not self.pattern.isprintable()
        ):
            raise UsageError(
                f"The topic {self.pattern!r} is not valid. +, # and {_TABLE} each fill a whole "
                f"level, # comes last, and {_TABLE} appears once."
            )

    @property
    def pattern(self) -> str:
        return self.topic or f"{self.prefix}/{_TABLE}/transitions"

    @cached_property
    def _levels(self) -> list[str]:
        return self.pattern.split("/")

    @property
    def many_tables(self) -> bool:
        return _TABLE in self._levels

    @property
    def subscription(self) -> str:
        return self.pattern.replace(_TABLE, "+")

    @property
    def transitions(self) -> str:
        """Where a publisher sends the transitions of `table`."""
        if {"+", "#"} & set(self._levels):
            raise UsageError(f"Cannot publish to {self.pattern!r}: give --topic without wildcards.")
        return self.pattern.replace(_TABLE, self.table)

    def table_of(self, topic: str) -> str | None:
        """The table that a topic feeds, or None if the pattern does not match it."""
        levels, table = topic.split("/"), self.table
        for index, wanted in enumerate(self._levels):
            if wanted == "#":
                return table
            if index == len(levels) or wanted not in ("+", _TABLE, levels[index]):
                return None
            if wanted == _TABLE:
                table = levels[index]
        return table if len(levels) == len(self._levels) else None

    def of(self, table: str, *levels: str) -> str:
        return "/".join((self.prefix, table, *levels))

    def learner(self, name: str, *levels: str) -> str:
        """A learner's own topic, which holds its online state."""
        return self.of(_LEARNERS, name, *levels)

    @property
    def learners(self) -> list[str]:
        """Filters for every learner's state, and for the owner of its session."""
        return [self.learner("+"), self.learner("+", "session")]

    @cached_property
    def claims(self) -> list[str]:
        """Where learners say which outputs they command. All meet under the usual prefix."""
        prefixes = dict.fromkeys((self.prefix, PREFIX))
        return [f"{prefix}/{_LEARNERS}/outputs/claims" for prefix in prefixes]

    @property
    def answerers(self) -> str:
        """Where learners say for which tables they answer."""
        return self.learner("answers", "claims")

    def scratch(self, user: str | None) -> str:
        """A new topic that `broker init` lets any user try things on."""
        level = re.sub("[/+#]", "_", user or "anonymous")
        return self.learner("doctor", level, secrets.token_hex(8))

    @property
    def requests(self) -> list[str]:
        return list(map(self.of_any_device, REQUESTS))

    def of_any_device(self, kind: str) -> str:
        return self.of("+" if self.many_tables else self.table, kind, "+")

    def split(self, topic: str) -> list[str]:
        """The levels below the prefix; none for a topic outside it."""
        inside = topic.startswith(f"{self.prefix}/")
        return topic[len(self.prefix) + 1 :].split("/") if inside else []

    def is_own(self, topic: str) -> bool:
        """Whether a topic carries requests or learners' output, which a wide pattern may match."""
        match self.split(topic):
            case [_, "status" | "decision" | "mode"]:
                return True
            case [table, *_] if table == _LEARNERS:
                return True
            case [_, kind, _]:
                return kind in _NAMED
        return False

    def is_request(self, topic: str) -> bool:
        levels = self.split(topic)
        return len(levels) == 3 and levels[1] in REQUESTS

    def refuse_overlap(self) -> None:
        """A wide pattern may cover the learner's own topics, but none may name one."""
        levels, prefix = self._levels, self.prefix.split("/")
        head, below = levels[: len(prefix)], levels[len(prefix) :]
        if not all(lv in ("+", _TABLE, own) for lv, own in zip(head, prefix, strict=False)):
            return
        tails = [below[:-1], below] if below[-1:] == ["#"] else [below]
        if self.table == _LEARNERS or any(self.is_own(self.of(*t)) for t in tails if t):
            raise UsageError(
                f"The learner uses {self.pattern.replace(_TABLE, self.table)!r} for messages of "
                "its own, so transitions cannot arrive there. Choose another --topic or --prefix."
            )
