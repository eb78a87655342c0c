"""What `evaluate` says of a pinned policy, beside the live one."""

from typing import TypedDict

from stream_q.store.pins import Pin


class Overtaking(TypedDict):
    name: str
    applied: int
    value: float | None  # of the pinned policy, in the measure of the live one's
    overtaken: bool  # whether the live policy is clearly better
    summary: str


def overtaking(
    pin: Pin, value: float | None = None, *, overtaken: bool = False, figures: str = ""
) -> Overtaking:
    verdict = "has overtaken" if overtaken else "is not clearly better than"
    advice = " To use it: stream-q pin none" if overtaken else ""
    figures = figures or ("" if value is None else f", which is worth about {value:.4g}")
    return Overtaking(
        name=pin.name,
        applied=pin.moment.applied,
        value=value,
        overtaken=overtaken,
        summary=f"The live table {verdict} the one pinned at {pin.name}{figures}.{advice}",
    )
