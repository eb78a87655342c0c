"""What might predict a log's outcomes besides the state, and what would help if it does."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from stream_q.core import traits
from stream_q.core.arrays import Integers
from stream_q.core.labels import listing
from stream_q.core.settings import Settings
from stream_q.methods.assumptions import Suspect
from stream_q.methods.returns import Episodes
from stream_q.query.held_out import Evidence

_PERIODS, _STRETCH = 6, 50
_TRIAL = "or measure the policy in a trial"


def suspects(evidence: Evidence, cells: Integers, settings: Settings) -> Iterator[Suspect]:
    """The most specific first."""
    yield from of_sources(evidence, settings)
    yield from _of_hidden_state(evidence, cells, settings)


def of_sources(evidence: Evidence, settings: Settings) -> Iterator[Suspect]:
    """Where and when a transition came from."""
    records, episodes = evidence.records, evidence.episodes
    senders, kinds = zip(*map(traits.detached, evidence.names), strict=True)
    for column in dict.fromkeys(name for kind in kinds for name in kind):
        groups = _numbered([kind.get(column) for kind in kinds])[evidence.senders]
        if np.ptp(groups) and not _describes_the_outcome(groups, records, episodes):
            yield Suspect(
                f"Outcomes depend on the column {column!r}, which the state leaves out. Put "
                f"that column in the state, learn a table for each of its values, {_TRIAL}.",
                groups,
            )
    if len(distinct := dict.fromkeys(senders)) > 1:
        yield Suspect(
            f"Outcomes differ between the sources ({listing(distinct, 3)}). Put what tells them "
            f"apart in the state, learn a table for each source, {_TRIAL}.",
            _numbered(list(senders))[evidence.senders],
        )
    if not settings.control:  # whose days differ by what its state leaves out
        yield Suspect(
            "Outcomes changed over time, so the actions were not compared on equal terms. Learn "
            f"from the time since the change, put its cause in the state, {_TRIAL}.",
            np.arange(evidence.size) * _PERIODS // evidence.size,
        )


def _of_hidden_state(evidence: Evidence, cells: Integers, settings: Settings) -> Iterator[Suspect]:
    episodes = evidence.episodes
    hidden = f"The state hides something that matters: {{}}. {remedy(settings)}"
    before = hidden.format("the previous step predicts the outcome")
    yield Suspect(
        before, np.where(episodes.previous >= 0, cells[episodes.previous], -1), across_cells=False
    )
    yield Suspect(
        hidden.format("outcomes are alike within a stretch of steps"),
        episodes.numbers * (episodes.steps.max() // _STRETCH + 1) + episodes.steps // _STRETCH,
        in_each_cell=False,
    )
    place = hidden.format("where a reading lies within its bin predicts the outcome")
    yield from (Suspect(place, each, across_cells=False) for each in evidence.bin_halves)


def remedy(settings: Settings) -> str:
    more = (
        "Use finer bins or more fields"
        if settings.bins and not settings.interpolates
        else "Add it to the state"
    )
    return f"{more}, {_TRIAL}."


def _numbered(values: list[str | None]) -> Integers:
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    return np.array([-1 if value is None else numbers[value] for value in values])


def _describes_the_outcome(groups: Integers, records: NDArray[np.void], episodes: Episodes) -> bool:
    """Such as `reached_goal`: it changes within episodes, and follows from where a step led."""
    later = np.flatnonzero(episodes.previous >= 0)
    if not (groups[later] != groups[episodes.previous[later]]).any():
        return False
    ends = np.unique(records["next_state"], return_inverse=True)[1] * 3 + records["end"]
    keys = np.unique(records["reward"], return_inverse=True)[1] * (ends.max() + 4) + ends + 3
    if len(distinct := np.unique(keys)) > len(keys) / 2:  # such rewards would explain anything
        distinct = np.unique(keys := ends + 3)
    return len(np.unique(keys * (groups.max() + 2) + groups + 1)) == len(distinct)
