"""How a controller begins. Only a person starts control: over MQTT, or by editing `mode`."""

from collections.abc import Sequence

from stream_q.control.memory import LONG_AGO, GuardState, Memory
from stream_q.control.orders import BY_HAND
from stream_q.core.controls import ACTING, SHADOW, Control
from stream_q.core.signals import ActionReport, Command, ModeChange, Signal

UNSURE = (
    "this folder was restored, or was stopped while it could not write, so it cannot know "
    "whether control is wanted. Set a mode to start it"
)


def resumed(memory: Memory, control: Control) -> Memory:
    if control.mode != memory.configured_mode:
        # Taking out a mode that sent nothing is no request for anything.
        if control.mode or memory.configured_mode in ACTING or memory.mode in ACTING:
            memory.mode, memory.why_shadow = control.mode or SHADOW, None
            memory.guard.paused_until = LONG_AGO
        memory.configured_mode = control.mode
    try:
        control.check_mode(memory.mode)
    except ValueError as error:
        memory.mode, memory.why_shadow = SHADOW, str(error)
    return memory


def lost(control: Control) -> Memory:
    """For a controller that has run, and whose memory is gone."""
    mode = control.mode if control.mode and control.mode not in ACTING else SHADOW
    guard = GuardState(control.safe)
    return Memory(mode, control.mode, guard, why_shadow=UNSURE, may_be_running=True)


def first(control: Control, stored: Control | None, latest: Sequence[Signal]) -> Memory:
    """For one that has had no guard yet. Its journal may be of format 2, which kept modes there."""
    memory = Memory(control.mode or SHADOW, control.mode, GuardState(control.safe))
    # Format 2 stored `shadow` for a mode that was left out, so a stated one may be new.
    is_unedited = stored and (stored.mode or SHADOW) == memory.mode
    keeps_mode = is_unedited and control.mode != SHADOW
    for signal in latest:
        if isinstance(signal, ModeChange):
            memory.guard.paused_until = LONG_AGO
            if keeps_mode or (is_unedited and signal.mode not in ACTING):
                memory.mode = signal.mode
        elif (
            isinstance(signal, ActionReport)
            and signal.source != "history"
            and signal.action is not None
        ):
            memory.guard.action, memory.guard.since = signal.action, signal.time
        elif isinstance(signal, Command) and signal.by == BY_HAND:
            memory.guard.by_hand = signal.action
            memory.guard.paused_until = signal.time + control.pause
    memory.has_will = memory.mode in ACTING and bool(latest)
    return resumed(memory, control)
