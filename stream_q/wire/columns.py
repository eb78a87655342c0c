"""Batches that are written by column: as pandas, RLlib and replay buffers write them."""

from collections.abc import Iterator, Mapping, Sized
from itertools import zip_longest
from typing import Any

from stream_q.wire.fields import columns_of
from stream_q.wire.schema import RowSchema, root_of


def rows_in(value: dict[str, Any], schema: RowSchema) -> Iterator[Any] | None:
    """None for an object that is one transition."""
    match value:
        case {"columns": list(names), "data": list(rows)}:
            return (
                dict(zip(map(str, names), row, strict=False)) if type(row) is list else row
                for row in rows
            )
        case {"schema": dict(), "data": list(rows)}:
            return iter(rows)
        case {"policy_batches": dict(batches)}:
            if len(batches) != 1 or not isinstance(only := next(iter(batches.values())), dict):
                raise ValueError(
                    "it has batches of several policies; keep each in a file of its own"
                )
            return rows_in(only, schema)
    first = next(iter(value.values()), None)
    if not isinstance(reward := schema.keys(tuple(value)).paths.get("reward"), str):
        by_index = isinstance(first, dict) and all(key.isdecimal() for key in value)
        return iter(value.values()) if by_index else None
    rewards, state = value.get(reward), schema.keys(tuple(value)).paths.get("state", ())
    if not isinstance(rewards, list | dict):
        return None
    states = [value.get(root_of(column, list(value)) or "") for column in columns_of(state)]
    if value.get("type") == "SampleBatch" and any(type(each) is str for each in states):
        raise ValueError(
            "RLlib has pickled its observations, and pickles are not read; write it with "
            "output_compress_columns=[]"
        )
    if isinstance(rewards, dict):
        columns = {name: each for name, each in value.items() if isinstance(each, dict)}
        return (
            ({name: each.get(row) for name, each in columns.items()} for row in rewards)
            if len(columns) > 1
            else None
        )
    if len(rewards) == 1 and not all(type(each) is list and len(each) == 1 for each in states):
        return None  # one transition, whose reward is an array of one
    columns = fitting({name: each for name, each in value.items() if type(each) is list}, schema)
    return (dict(zip(columns, row, strict=True)) for row in zip_longest(*columns.values()))


def fitting(columns: Mapping[str, Sized], schema: RowSchema) -> dict[str, Any]:
    """Those with an item for each row. States may have one more, which the last action led to."""
    keys = schema.keys(tuple(columns))
    count = len(columns.get(str(keys.paths.get("reward")), next(iter(columns.values()))))
    longer = columns_of(keys.paths.get("state", ())) if "next_state" not in keys.paths else ()
    found = {}
    for name, column in columns.items():
        if len(column) == count or (len(column) == count + 1 and name in longer):
            found[name] = column
        elif name not in keys.unused:
            raise ValueError(f"{name!r} has {len(column):,} items, but there are {count:,} rewards")
    return found
