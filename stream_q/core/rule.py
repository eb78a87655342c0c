"""The Q-learning rule: the only place where a value is computed.

The order of the operations is part of the contract, since live, offline and compiled runs must
agree bit for bit.
"""

from collections.abc import Callable
from typing import Any

# Loading numba takes about as long as interpreting this many updates.
WORTH_COMPILING = 1_000_000

compiled: Callable[..., None] | None = None


def update(
    q: Any, width: int, gamma: float, legal: Any, values: Any,
    cells: Any, rewards: Any, next_rows: Any, choices: Any, alphas: Any,
) -> None:  # fmt: skip
    """Apply transitions in order, and note each one's result in `values`.

    `q` is the table, flat, `width` cells to a state. A transition has the `cell` that it updates
    and the first cell of its next state, or -1 if it is done. If it names its legal next actions,
    they are the next `count` items of `legal`.

    The arguments are lists or memory views when interpreted, and arrays when compiled.
    """
    used = 0
    for i in range(len(cells)):
        cell, next_row, count = cells[i], next_rows[i], choices[i]
        if next_row < 0:
            target = rewards[i]
        elif count == 0:
            target = rewards[i] + gamma * max(q[next_row : next_row + width])
        else:
            best = q[next_row + legal[used]]
            for action in legal[used : used + count]:
                best = max(best, q[next_row + action])
            target = rewards[i] + gamma * best
            used += count
        old = q[cell]
        values[i] = q[cell] = old + alphas[i] * (target - old)


def expect(updates: int) -> None:
    """Compile `update` if the `fast` extra is installed and this much work repays loading it."""
    global compiled
    if compiled is None and updates >= WORTH_COMPILING:
        try:
            import numba
        except ImportError:
            return
        compiled = numba.njit(cache=True, nogil=True)(update)
