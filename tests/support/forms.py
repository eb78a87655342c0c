"""The same transitions in the forms that users write, and values that spoil them."""

import random

from stream_q.core.bins import Bin
from stream_q.wire.schema import RowSchema

BINS = (Bin("x", 0, 1, 4), Bin("y", -1, 1, 3), Bin("door"))
ODD = [None, True, False, "", "nan", "007", "1e3", "-0", " a", "NA", 2, 1.0, 1.5, -0.0, 1e200]
ODD += [2**53 + 1, 2**64, [], [1], [True, 1], [[1]], {"x": 1}, "0..0.25", "1,5", 'a"b', "unknown"]
STATES = {
    "whole": lambda rng: rng.randrange(-3, 9),
    "text": lambda rng: rng.choice(["hall", "door", "3", "\u00e9"]),
    "pair": lambda rng: [rng.randrange(3), rng.randrange(3)],
    "fraction": lambda rng: rng.randrange(8) / 2,
    "reading": lambda rng: [rng.randrange(101) / 100, rng.uniform(-2, 2), rng.choice(["open", 1])],
}
ENDS = {
    "done": lambda rng: {"done": rng.random() < 0.1},
    "gym": lambda rng: {"terminated": int(rng.random() < 0.1), "truncated": rng.random() < 0.1},
    "old gym": lambda rng: {
        "done": (done := rng.random() < 0.2),
        "info": {"TimeLimit.truncated": True} if done and rng.random() < 0.5 else {},
    },
    "legal": lambda rng: {"done": rng.random() < 0.1, "next_actions": rng.choice([None, [0, 2]])},
    "noted": lambda rng: {"done": rng.random() < 0.1, "weather": rng.choice(["wet", "dry"])},
}


def objects(seed, count):
    """Transitions as objects with the same keys, their schema, and whether one is spoilt."""
    rng = random.Random(seed)
    kind, end = rng.choice([*STATES, "reading"]), ENDS[rng.choice([*ENDS, "done"])]
    layout, drops_last = rng.choice(["whole", "whole", "named", "spread"]), rng.random() < 0.3
    items = []
    for _ in range(count):
        item = {"action": rng.randrange(3), "reward": rng.choice([-1, rng.random()]), **end(rng)}
        for prefix in ("", "next_"):
            state = STATES[kind](rng)
            if prefix and drops_last and item.get("terminated"):
                state = None
            if kind == "reading" and layout != "whole":
                named = dict(zip(("x", "y", "door"), state or [None] * 3, strict=True))
                if layout == "spread":
                    item |= {prefix + name: value for name, value in named.items()}
                    continue
                state = state and named
            item[f"{prefix}state"] = state
        items.append(item)
    if is_spoilt := rng.random() < 0.6:
        (item := rng.choice(items))[rng.choice(list(item))] = rng.choice(ODD)
    return items, RowSchema(bins=BINS if kind == "reading" else ()), is_spoilt


def plain(rows):
    """So that 1 and True are alike for `done`, but nowhere else."""
    return [repr((*row[:2], row[2] + 0.0, row[3], bool(row[4]), *row[5:])) for row in rows]
