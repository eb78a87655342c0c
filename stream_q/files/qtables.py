"""The layouts in which a Q-table is read. Anything else is refused, with this list."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from stream_q.core import reprs
from stream_q.core.labels import Label, brief, label, listing, order
from stream_q.core.settings import Options
from stream_q.wire.fields import field_of, plain

_LAYOUTS = (
    "A Q-table is read as: (1) a row for each state and a column for each action; (2) the "
    "columns state, action, value; (3) a key and a value, with keys such as \"(2, 'up')\" or "
    '"2,up"; (4) an array with the actions on its last axis; (5) a JSON object from each state to '
    "a list of values, or to an object of actions and values"
)
_VALUES = ("q", "qtable", "qvalue", "qvalues", "value", "values", "qsa", "table")
_VISITS = ("visits", "count", "counts", "n")
_MOVES = {"up", "down", "left", "right"}
_PARAMETERS = {"alpha", "gamma", "epsilon", "episodes", "learningrate", "lr", "discount"}
_NO_STATES = {"meta", "metadata", "info", "config", "params", "parameters", "hyperparameters"}


class QTable(NamedTuple):
    q: Any  # a row for each state; without `states` it may have more axes
    states: list[Any] | None = None
    actions: list[Any] | None = None
    visits: Any = None
    options: Options | None = None  # if it is one of our exports


def unreadable(cause: str) -> ValueError:
    return ValueError(f"{cause}. {_LAYOUTS}")


class Long(NamedTuple):
    """Which columns hold what, in a table with a row for each state and action."""

    state: list[int]
    action: int
    value: int
    visits: int | None

    @classmethod
    def among(cls, names: Sequence[str]) -> "Long | None":
        fields, plains = list(map(field_of, names)), list(map(plain, names))
        if "action" not in fields or len(names[fields.index("action")]) < 2:
            return None
        if (value := next((i for i, name in enumerate(plains) if name in _VALUES), None)) is None:
            raise unreadable(
                "it has an action column and no value column, so it is a policy or a log"
            )
        action = fields.index("action")
        before = [i for i in range(action) if names[i] and i != value]
        state = [fields.index("state")] if "state" in fields else before
        visits = next((i for i, name in enumerate(plains) if name in _VISITS), None)
        if not state:
            raise unreadable("it has no state column")
        return cls(state, action, value, visits)

    def read(self, rows: Iterable[Sequence[Any]]) -> QTable:
        cells: dict[tuple[Any, Any], Sequence[Any]] = {}
        for row in rows:
            key = state_in(row, self.state), row[self.action]
            if cells.setdefault(key, row) is not row:
                raise ValueError(f"state {brief(key[0])} has the action {brief(key[1])} twice")
        values = {key: row[self.value] for key, row in cells.items()}
        if self.visits is None:
            return _from_cells(values)
        counts = _from_cells({key: row[self.visits] for key, row in cells.items()}, keep_order=True)
        return _from_cells(values, keep_order=True)._replace(visits=counts.q)


def state_in(row: Sequence[Any], columns: Sequence[int]) -> Any:
    state = row[columns[0]] if len(columns) == 1 else [row[column] for column in columns]
    return tuple(state) if isinstance(state, list) else state


def is_value_name(name: str) -> bool:
    return plain(name) in _VALUES


def options_in(summary: Mapping[str, Any]) -> Options | None:
    """The settings that one of our exports carries."""
    if "settings" not in summary:
        return None
    return {**summary["settings"], **{name: summary.get(name) for name in ("alpha", "gamma")}}


def from_json(value: Any, actions: tuple[Label, ...]) -> QTable:
    if isinstance(value, list):
        return _from_records(value) if value and isinstance(value[0], dict) else QTable(value)
    if not isinstance(value, dict) or not value:
        raise unreadable("it holds no values")
    inner = next(filter(is_value_name, value), None)
    if inner and "states" in value:
        named = value["states"], value.get("actions"), value.get("visits"), options_in(value)
        return QTable(value[inner], *named)
    if inner and _holds_a_table(value[inner]):
        table = from_json(value[inner], actions)
        return table._replace(actions=table.actions or value.get("actions"))
    if all(isinstance(row, list | tuple) for row in value.values()):
        return QTable(list(value.values()), list(value))
    if all(isinstance(row, dict) for row in value.values()):
        return _from_objects(value, actions)
    return from_pairs(value.items())


def from_pairs(items: Iterable[tuple[Any, Any]]) -> QTable:
    cells: dict[tuple[Any, Any], Any] = {}
    for key, value in items:
        if (pair := _pair(str(key))) in cells:
            raise ValueError(f"state {brief(pair[0])} has the action {brief(pair[1])} twice")
        cells[pair] = value
    return _from_cells(cells)


def _holds_a_table(value: object) -> bool:
    first = next(iter(value), None) if isinstance(value, list) else None
    return isinstance(value, dict) or isinstance(first, list | tuple | dict)


def _pair(key: str) -> tuple[Label, Label]:
    """The last part of a key is the action."""
    parts = reprs.unwrapped(key) if reprs.OPENING.match(key) else key
    if isinstance(parts, str):
        parts = [part.strip() for part in parts.split(",")]
    if not isinstance(parts, list | tuple) or len(parts) < 2:
        raise unreadable(f"the key {brief(key)} is not a state and an action")
    return label(parts[0] if len(parts) == 2 else parts[:-1]), label(parts[-1])


def _from_objects(states: dict[str, dict[str, Any]], actions: tuple[Label, ...]) -> QTable:
    for state, row in states.items():
        if plain(state) in _NO_STATES or (row and set(map(plain, row)) <= _PARAMETERS):
            others = {key for other, own in states.items() if other != state for key in own}
            if others.isdisjoint(row):
                raise unreadable(
                    f"{state!r} holds {listing(row)}, and seems to be no state: take it out"
                )
    cells = {(state, action): q for state, row in states.items() for action, q in row.items()}
    inside = {label(action) for _, action in cells}
    if set(map(label, states)) == set(actions) and not inside <= set(actions):  # as pandas has it
        return _from_cells({key[::-1]: q for key, q in cells.items()})
    is_numbered = inside == set(range(len(inside)))
    is_turned = len(inside) > max(len(states), 20) or states.keys() <= _MOVES
    if is_numbered and is_turned and not actions:
        raise unreadable(
            "its outer keys could be the states or the actions; name the actions with --actions"
        )
    return _from_cells(cells)


def _from_records(records: list[dict[str, Any]]) -> QTable:
    names = list(records[0])
    if not (long := Long.among(names)) or not all(isinstance(each, dict) for each in records):
        raise unreadable(f"its records have {listing(names)}")
    return long.read([record.get(name) for name in names] for record in records)


def _from_cells(cells: Mapping[tuple[Any, Any], Any], *, keep_order: bool = False) -> QTable:
    """By state and action. One that is left out is untried."""
    states = list(dict.fromkeys(state for state, _ in cells))
    actions = list(dict.fromkeys(action for _, action in cells))
    if not keep_order and all(isinstance(label(action), int) for action in actions):
        actions.sort(key=lambda action: order(label(action)))
    q = [[cells.get((state, action)) or 0 for action in actions] for state in states]
    return QTable(q, states, actions)
