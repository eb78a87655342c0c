"""The policy of a table with bins or a model, laid out over one or two of its fields."""

import math
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from stream_q.core.bins import Bin, places_in
from stream_q.core.errors import UsageError
from stream_q.core.labels import Label, label, order, spell
from stream_q.methods.protocol import Evidence
from stream_q.query.table import TableAt, find_state

_LONGEST_AXIS, _SAMPLES = 50, 20


class Axis(TypedDict):
    field: str
    places: list[str]
    shown: str | None  # the one place that is drawn, if the field is neither across nor down


class Cell(TypedDict):
    state: str
    action: Label | None  # None where nothing was tried
    value: float | None
    visits: int


class BinMap(TypedDict):
    axes: list[Axis]
    across: int  # which axis
    down: int | None
    cells: list[list[Cell]]
    actions: list[Label]
    otherwise: Label | None  # what is done where nothing was tried


def bin_map(table: TableAt, across: str = "", down: str = "", near: str = "") -> BinMap | None:
    """Further fields stay as they are in the state `near`, or in the most visited one."""
    settings, fields = table.settings, [each.field for each in table.settings.bins]
    if not fields or settings.plans_ahead or (table.nodes and not table.states):
        return None
    near = _spelled(table, near) if table.nodes else near
    seen = [places_in(str(state)) for state in table.states]
    busiest = seen[int(np.argmax(table.visits.sum(axis=1)))] if seen else [""] * len(fields)
    centre = places_in(near) if len(places_in(near)) == len(fields) and near else busiest
    used = [fields[place] for place in table.nodes.used] if table.nodes else []
    wanted = dict.fromkeys([across, down, *used, *fields])
    drawn = [fields.index(name) for name in wanted if name in fields][:2]
    axes = [
        Axis(
            field=each.field,
            places=(_samples if table.nodes and each.count else _places)(
                each, [row[i] for row in seen], centre[i]
            ),
            shown=None if i in drawn else centre[i],
        )
        for i, each in enumerate(settings.bins)
    ]
    for axis in axes:
        if table.nodes and axis["shown"] is not None and axis["shown"] not in axis["places"]:
            axis["places"].insert(0, axis["shown"])
    rows = {state: row for row, state in enumerate(table.states)}

    def cell(*places: str) -> Cell:
        chosen = dict(enumerate(centre)) | dict(zip(drawn, places, strict=False))
        state = ",".join(f"{field}={chosen[i]}" for i, field in enumerate(fields))
        if table.nodes:
            found = table.at_state(state)
        else:
            row = rows.get(state)
            found = (
                Evidence.none(0)
                if row is None
                else Evidence(table.q[row].tolist(), table.visits[row].tolist())
            )
        tried = [n for n, (value, count) in enumerate(zip(*found, strict=True)) if value or count]
        if (best := max(tried, key=found.q.__getitem__, default=None)) is None:
            return Cell(state=state, action=None, value=None, visits=0)
        return Cell(
            state=state, action=table.actions[best], value=found.q[best], visits=sum(found.visits)
        )

    lines = axes[drawn[1]]["places"] if drawn[1:] else [""]
    control = settings.control
    return BinMap(
        axes=axes,
        across=drawn[0],
        down=drawn[1] if drawn[1:] else None,
        cells=[[cell(place, line) for place in axes[drawn[0]]["places"]] for line in lines],
        actions=table.actions,
        otherwise=("the baseline" if control.baseline else control.safe)
        if control
        else settings.fallback,
    )


def _spelled(table: TableAt, reading: str) -> str:
    try:
        return str(find_state(b"", reading, table.settings)[0])
    except UsageError:
        return ""


def _samples(field: Bin, seen: Sequence[str], centre: str) -> list[str]:
    """Round numbers over the range of a model's nodes."""
    low, high = min(map(float, seen)), max(map(float, seen))
    if low == high:
        return [seen[0]]
    decimals = 1 - math.floor(math.log10((high - low) / _SAMPLES))
    evenly = np.linspace(low, high, _SAMPLES).tolist()
    return list(dict.fromkeys(spell(label(round(each, decimals))) for each in evenly))


def _places(field: Bin, seen: Sequence[str], centre: str) -> list[str]:
    """Of very many, those around the centre."""
    every = field.ranges if field.count else sorted(set(seen), key=lambda text: order(label(text)))
    middle = every.index(centre) if centre in every else 0
    start = max(min(middle - _LONGEST_AXIS // 2, len(every) - _LONGEST_AXIS), 0)
    return every[start : start + _LONGEST_AXIS]
