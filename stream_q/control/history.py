"""Learning a controller's history again, under other settings."""

from collections.abc import Iterable, Iterator

from stream_q.control.program import Program
from stream_q.control.steps import Steps
from stream_q.core.labels import Label
from stream_q.core.signals import PRESENT, ActionReport, Gap, Reading, Sensed, Signal, Step
from stream_q.core.transitions import Transition


def replayed(
    program: Program, past: Iterable[Signal], states: Iterable[Label]
) -> Iterator[tuple[Signal, Transition | None]]:
    """The signals with their steps made anew, each step with its transition if it has one.

    Steps end where they did, if `every` is the same. Otherwise they fall on the clock.
    """
    steps, every = Steps(program, states), program.control.every
    last, due, is_marked = Step(0.0, PRESENT), None, False

    def close(time: float) -> tuple[Step, Transition | None]:
        transition = steps.close(time).transition
        return last._replace(
            time=time, reward=transition[2] if transition else None, every=every
        ), transition

    for signal in past:
        if isinstance(signal, Gap):
            last, due, is_marked = Step(0.0, PRESENT, block=last.block), None, False
        elif isinstance(signal, Step):
            last, is_marked = signal, signal.every == every
        if every and not is_marked and not isinstance(signal, Gap):
            due = program.step_end(signal.time - 0.001) if due is None else due
            # A reading at the very time of a decision came before it, and an action after it.
            while due < signal.time or (due == signal.time and isinstance(signal, ActionReport)):
                yield close(due)
                due = program.step_end(due)
        if isinstance(signal, Step):
            if every and is_marked:
                yield close(signal.time)
                due = program.step_end(signal.time)
            continue
        if isinstance(signal, Sensed):
            steps.take(signal)
        yield signal, None
        if isinstance(signal, Reading) and signal.input == program.control.on:
            yield close(signal.time)
