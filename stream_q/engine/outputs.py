"""What comes out of the engine, once the commit that it belongs to is on disk."""

from typing import NamedTuple

from stream_q.control.orders import Advice
from stream_q.wire import models


class Reply(NamedTuple):
    table: str
    to: str  # a source, a device or a client
    body: models.Receipt | models.Action | models.Rows


class Notice(NamedTuple):
    """For the log. Those of one kind are alike enough to show only one now and then."""

    kind: str
    text: str
    table: str = "default"


class Advised(NamedTuple):
    table: str
    advice: Advice


class Outputs(NamedTuple):
    answers: list[Reply]  # one for each request, in their order
    receipts: list[Reply]
    notices: list[Notice]
    advice: list[Advised]
