"""Which transitions of a log also taught the table, in whatever order they now are."""

import numpy as np
from numpy.typing import NDArray

from stream_q.core.arrays import Integers
from stream_q.core.transitions import DONE, FACT, Batch

_ALIKE = 50  # so many transitions in a row that are also in the journal are taken to be from it
_TOO_ALIKE = -3.0  # standard deviations
_ODD = np.uint64(0x9E3779B97F4A7C15)

Hashes = NDArray[np.uint64]


def taught(log: Batch, history: Batch) -> NDArray[np.bool_]:
    if not (log.size and history.size):
        return np.zeros(log.size, bool)
    ours, theirs = _hashes(log), _hashes(history)
    keys, firsts, which = np.unique(np.append(ours, theirs), return_index=True, return_inverse=True)
    in_log, in_history = (
        np.bincount(part, minlength=len(keys)) for part in np.split(which, [log.size])
    )
    if (in_log == in_history).all():
        return np.ones(log.size, bool)
    if (in_runs := _in_runs(ours, theirs)).any():
        return in_runs
    records = np.append(log.records, history.records)[firsts]
    cells = records["state"].astype(np.int64) << 16 | records["action"]
    if not _are_too_alike(in_log, in_history, np.unique(cells, return_inverse=True)[1]):
        return np.zeros(log.size, bool)
    if (in_log < in_history).any():  # then nothing tells which of the equal rows they share
        return np.ones(log.size, bool)
    order = np.argsort(own := which[: log.size], kind="stable")
    earlier_equals = np.arange(log.size) - (np.cumsum(in_log) - in_log)[own[order]]
    found: NDArray[np.bool_] = earlier_equals[np.argsort(order)] < in_history[own]
    return found


def _are_too_alike(ours: Integers, theirs: Integers, cells: Integers) -> bool:
    """Two samples differ by chance. Shared rows make their counts differ too little."""
    both, share = ours + theirs, np.bincount(cells, ours) / np.bincount(cells, ours + theirs)
    totals, outcomes = np.bincount(cells, both), np.bincount(cells)
    telling = ((share > 0) & (share < 1) & (outcomes > 1))[cells]
    if not telling.any():
        return False
    ours, both, cells = ours[telling], both[telling], cells[telling]
    chi_square = np.sum((ours - both * share[cells]) ** 2 / (both * (share * (1 - share))[cells]))
    used = np.unique(cells)
    expected = float(np.sum((outcomes[used] - 1) * totals[used] / (totals[used] - 1)))
    # Where the two are unequal in size, a rare outcome adds more to the variance.
    skews = 1 / (share * (1 - share))[cells] - 6
    variance = max(float(np.sum(2 + skews / both)), 2 * expected)
    ninth = variance / expected**2 / 9  # Wilson and Hilferty's cube root is close to normal
    return bool(((chi_square / expected) ** (1 / 3) - 1 + ninth) / ninth**0.5 < _TOO_ALIKE)


def _in_runs(ours: Hashes, theirs: Hashes) -> NDArray[np.bool_]:
    length, marks = min(_ALIKE, len(ours), len(theirs)), np.zeros(len(ours) + 1, np.int64)
    begins = np.flatnonzero(np.isin(_of_runs(ours, length), _of_runs(theirs, length)))
    marks[begins] += 1
    marks[begins + length] -= 1
    return np.cumsum(marks)[:-1] > 0


def _hashes(batch: Batch) -> Hashes:
    """Without what a log that was sorted or saved again may have lost."""
    records, hashes = batch.records, np.zeros(batch.size, np.uint64)
    following = np.where(records["end"] == DONE, -1, records["next_state"])
    rewards = np.clip(records["reward"], -1e38, 1e38).astype(np.float32) + np.float32(0)
    for column in (records["state"], records["action"], following, rewards):
        bits = np.ascontiguousarray(column, float).view(np.uint64)
        hashes = (hashes ^ hashes >> np.uint64(29) ^ bits ^ bits >> np.uint64(32)) * _ODD
    return hashes


def _of_runs(hashes: Hashes, length: int) -> Hashes:
    runs = np.zeros(len(hashes) - length + 1, np.uint64)
    for offset in range(length):
        runs = (runs ^ runs >> np.uint64(29)) * _ODD + hashes[offset : offset + len(runs)]
    return runs


def repeated(log: Batch, learned: Batch) -> NDArray[np.bool_]:
    """As `taught`, where hardly any transition comes twice by chance.

    Those that do, as at a sensor's limit, are judged like the last one that is unique in the log.
    """
    given, known = (each.records.view(f"V{FACT.itemsize}") for each in (log, learned))
    _, which, counts = np.unique(given, return_inverse=True, return_counts=True)
    judges = np.maximum.accumulate(np.where(counts[which] == 1, np.arange(log.size), 0))
    found: NDArray[np.bool_] = np.isin(given, known)
    return found & found[judges]
