"""Names with dots, on a broker such as RabbitMQ that takes a dot for a topic's separator."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import product

from stream_q.transport.mqtt.messages import Message, Received

MOST_DOTS = 3  # as in an IPv4 address
_WIDENED = 3  # wildcards of one filter


class DottedTopics:
    """Subscribes to the topics that such names turn into, and puts the dots back."""

    def __init__(self, filters: Sequence[str], *, split: bool) -> None:
        self._split = split
        self.filters = [w for each in filters for w in _widened(each)] if split else list(filters)
        self._patterns = [(_pattern(each), each) for each in filters]
        self._topic = lru_cache(maxsize=4096)(self._restored)

    def restore(self, messages: Sequence[Message]) -> Sequence[Message]:
        if not self._split:
            return messages
        return [
            Received(self._topic(m.topic), m.payload, m.packet_id, m.duplicate, m.retain)
            for m in messages
        ]

    def _restored(self, topic: str) -> str:
        for pattern, original in self._patterns:
            if found := pattern.fullmatch(topic):
                names = iter(found.groups())
                levels = original.removesuffix("#").split("/")
                head = (next(names).replace("/", ".") if lv == "+" else lv for lv in levels)
                return "/".join(head) + next(names, "")
        return topic


def _widened(topic_filter: str) -> list[str]:
    parts = topic_filter.split("+", _WIDENED)
    wildcards = ["+" + "/+" * dots for dots in range(MOST_DOTS + 1)]
    choices = product(wildcards, repeat=len(parts) - 1)
    found = ("".join(map("".join, zip(parts, (*chosen, ""), strict=True))) for chosen in choices)
    return list(dict.fromkeys(found))


def _pattern(topic_filter: str) -> re.Pattern[str]:
    forms = {"+": "([^/]*(?:/[^/]*){0,3}?)", "#": "(.*)"}
    levels = topic_filter.replace(".", "/").split("/")
    return re.compile("/".join(forms.get(level) or re.escape(level) for level in levels))
