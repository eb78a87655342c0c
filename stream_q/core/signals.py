"""What a controller heard and did. Its transitions follow from these signals."""

from typing import NamedTuple, TypeAlias

from stream_q.core.labels import Label

# Whose turn a step was. `PRESENT` is whatever runs the equipment in shadow mode, or did before.
POLICY, BASELINE, PRESENT, NOBODY = "policy", "baseline", "present", ""
START = "start"  # as the maker of a ModeChange


class Reading(NamedTuple):
    time: float
    input: str
    value: Label | None  # as it came, valid or not; None if the device said that it has none
    age: float = 0.0  # in seconds, at `time`
    # If it stands for several messages: their sum, and their mean since the reading before.
    total: float | None = None
    mean: float | None = None  # None if the input had no value for some of that time


class Undated(NamedTuple):
    """A reading of unknown age, for an input that has a time limit."""

    time: float
    input: str
    value: Label | None


class Forecast(NamedTuple):
    """All that is known of an input's future at this time."""

    time: float
    input: str
    edges: tuple[float, ...]  # one more than the values: when each begins, and the last ends
    values: tuple[float | None, ...]  # as they came; None for a hole


class Availability(NamedTuple):
    time: float
    input: str
    is_online: bool


class ActionReport(NamedTuple):
    """What the device does from now on; None if that is not known."""

    time: float
    source: str  # "confirm", "command" or "history"
    action: Label | None


class Command(NamedTuple):
    """The action that the controller stands for from now on, sent or not."""

    time: float
    by: str
    action: Label | None
    reason: str = ""


class Prediction(NamedTuple):
    """What a plan that was made at this time expected of a reading, in its first hours."""

    time: float
    input: str
    times: tuple[float, ...]
    values: tuple[float, ...]


class Step(NamedTuple):
    """A decision, and the end of the step before it."""

    time: float
    turn: str
    reward: float | None = None  # None if that step could not be learned
    every: float | None = None
    block: int = 0
    trial: bool = False


class Gap(NamedTuple):
    """Something was missed before this time. The clock may also have jumped, by `jump` seconds."""

    time: float
    cause: str
    jump: float = 0.0


class ModeChange(NamedTuple):
    time: float
    by: str
    mode: str


Sensed: TypeAlias = Reading | Undated | Availability | ActionReport | Gap
Signal: TypeAlias = Sensed | Forecast | Prediction | Command | Step | ModeChange
