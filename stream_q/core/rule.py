"""The Q-learning rule: the only place where a value is computed.

The order of the operations is part of the contract, since live, offline and compiled runs must
agree bit for bit.
"""

from collections.abc import Callable
from math import inf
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

    The arguments are lists or memory views when interpreted, and arrays when compiled, which
    is also why `zip` cannot be strict.
    """
    i = used = 0
    for cell, target, next_row, count, alpha in zip(cells, rewards, next_rows, choices, alphas):  # noqa: B905
        if next_row >= 0:
            best = -inf
            if count == 0:
                for value in q[next_row : next_row + width]:
                    if value > best:  # faster than max()
                        best = value
            else:
                for action in legal[used : used + count]:
                    best = max(best, q[next_row + action])
                used += count
            target += gamma * best
        old = q[cell]
        values[i] = q[cell] = old + alpha * (target - old)
        i += 1  # noqa: SIM113


def expect(updates: int) -> None:
    """Compile `update` if the `fast` extra is installed and this much work repays loading it."""
    global compiled
    if compiled is None and updates >= WORTH_COMPILING:
        try:
            import numba
        except ImportError:
            return
        compiled = numba.njit(cache=True, nogil=True)(update)
