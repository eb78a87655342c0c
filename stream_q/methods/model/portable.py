"""A model's policy as plain arrays, for an export."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_q.methods.model.backup import Bounds, Scale
from stream_q.methods.model.grid import Nodes
from stream_q.methods.model.policy import Policy, Scorer
from stream_q.methods.model.space import Space


def to_arrays(policy: Policy) -> dict[str, NDArray[Any]]:
    space, nodes, weights = policy.scorer
    parts: dict[str, Any] = space._asdict() | nodes._asdict()
    parts |= {
        "weights": weights,
        "regret": [] if policy.scale.top is None else policy.scale,
        "returns": policy.returns,
        "bounds": policy.bounds,
        "unit": policy.unit,
        "visits": policy.visits,
        "anchors": policy.anchors,
    }
    return {name: np.asarray(part) for name, part in parts.items()}


def from_arrays(parts: Mapping[str, Any]) -> Policy:
    """They may be nested lists too."""

    def typed(dtype: type, *names: str) -> list[NDArray[Any]]:
        return [np.asarray(parts[name], dtype) for name in names]

    points, widths, weights, returns = typed(np.float32, "points", "widths", "weights", "returns")
    numbers, labels, visits, anchors = typed(np.int64, "numbers", "labels", "visits", "anchors")
    centres, scales = typed(float, "centres", "scales")
    nodes = Nodes(points, widths, float(parts["spacing"]), int(parts.get("label_axes", 0)))
    scorer = Scorer(Space(numbers, labels, centres, scales), nodes, weights)
    scale, bounds = Scale(*map(float, parts["regret"])), Bounds(*map(float, parts["bounds"]))
    return Policy(scorer, scale, returns, bounds, float(parts["unit"]), visits, anchors)
