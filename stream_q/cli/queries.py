"""Commands that only read the store."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from stream_q.advice import require_extra
from stream_q.cli import output, reports
from stream_q.cli.app import command, flag, option
from stream_q.cli.options import At, FileOptions, GridOption, Json, Where
from stream_q.cli.output import emit
from stream_q.cli.status import show_status, show_statuses
from stream_q.core.errors import UsageError

_PANEL = "Ask"
# So that a negative number is read as a state.
_WITH_STATE: dict[str, Any] = {"ignore_unknown_options": True}

State = Annotated[str, typer.Argument(help="A state, or for a table with bins a reading.")]
Side = Annotated[str, typer.Argument(help="MOMENT, TABLE or TABLE@MOMENT.")]
Limit = Annotated[int, option("How many to list.")]


@command(rich_help_panel=_PANEL)
def status(
    where: Where,
    at: At = None,
    all: Annotated[bool, flag("List every table.", "--all")] = False,
    json: Json = False,
) -> None:
    """Counters, signs of loss, and whether the table is learning."""
    from stream_q import query

    if all and at:
        raise UsageError("--at names a moment of one table, so leave out --all.")
    if all:
        emit(query.statuses(where.data), json, show_statuses)
    else:
        emit(query.status(where.data, where.table, at), json, show_status)


@command(rich_help_panel=_PANEL, context_settings=_WITH_STATE)
def best(state: State, where: Where, at: At = None, json: Json = False) -> None:
    """The best tried action in a state, and the evidence for it."""
    from stream_q import query

    table = query.open_table(where.data, where.table, at)
    if table.pin and at is None:
        output.note(
            f"Answers come from {table.pin.name}, which --at pinned shows. This is the live table."
        )
    emit(table.best(state), json, lambda found: reports.best(found, table.actions))


@command(rich_help_panel=_PANEL)
def show(
    where: Where,
    at: At = None,
    search: Annotated[
        str | None, option("Only states that contain this text, or hold this reading.")
    ] = None,
    min_visits: Annotated[int, option("Only states with this many visits.")] = 0,
    sort: Annotated[str, option("state, or largest first: value, visits or margin.")] = "state",
    reverse: Annotated[bool, flag("Sort the other way.", "--reverse")] = False,
    limit: Annotated[int, option("States to a page; 0 for all.")] = 50,
    page: Annotated[int, option("Which page.")] = 1,
    grid: GridOption = None,
    json: Json = False,
) -> None:
    """The table: values, visits and best actions, with arrows if it is a grid."""
    from stream_q import query

    table = query.open_table(where.data, where.table, at)
    found = table.show(
        search=search, min_visits=min_visits, sort=sort, reverse=reverse, limit=limit, page=page
    )
    if layout := query.layout(table, grid):
        found |= {"picture": layout.picture, "path": layout.path}
        if not json:
            output.grid(layout.picture, layout.path)
            print()
    emit(found, json, reports.show)


@command(rich_help_panel=_PANEL, context_settings=_WITH_STATE)
def history(
    state: State, where: Where, at: At = None, limit: Limit = 20, json: Json = False
) -> None:
    """How a state's values moved, and what changed its best action."""
    from stream_q import query

    emit(query.history(where.data, where.table, state, at, limit), json, reports.history)


@command(rich_help_panel=_PANEL)
def diff(
    where: Where, a: Side = "pinned", b: Side = "now", limit: Limit = 10, json: Json = False
) -> None:
    """What differs between two moments or two tables."""
    from stream_q.query.diff import diff, open_side

    first, second = (open_side(where.data, where.table, side) for side in (a, b))
    emit(diff(first, second, limit), json, reports.diff)


@command(rich_help_panel=_PANEL, common=("on", "at", "data", "table"))
def evaluate(
    where: Where,
    reading: FileOptions,
    at: At = None,
    on: Annotated[
        Path | None, option("Score it on this log.", metavar="FILE", show_default="its own journal")
    ] = None,
    json: Json = False,
) -> None:
    """Would the table's policy beat the behaviour in the data?"""
    from stream_q import query
    from stream_q.files.logs_in import open_log

    with open_log(on, reading.dialect) if on else nullcontext() as log:
        found = query.evaluate(where.data, where.table, at, log, skip_bad=reading.skip_bad)
    emit(found, json, reports.evaluation)


@command(rich_help_panel=_PANEL)
def snapshots(where: Where, at: At = None, json: Json = False) -> None:
    """A table's snapshots, tags, changes of settings and rollbacks."""
    from stream_q import query

    emit(query.snapshots(where.data, where.table, at), json, reports.snapshots)


@command(rich_help_panel=_PANEL)
def rejects(where: Where, at: At = None, limit: Limit = 20, json: Json = False) -> None:
    """The latest bad messages, and why each was rejected."""
    from stream_q import query

    emit(query.rejects(where.data, where.table, at, limit), json, reports.rejects)


@command(rich_help_panel=_PANEL)
def export(
    where: Where,
    at: At = None,
    format: Annotated[
        str | None,
        option(
            "json, csv, npz, parquet or c; for transitions jsonl, json, csv or parquet.",
            show_default="from --output, or the first",
        ),
    ] = None,
    output: Annotated[
        Path | None, option("A file to write.", "--output", "-o", show_default="stdout")
    ] = None,
    transitions: Annotated[
        bool, flag("Write the journal, for `train` to read.", "--transitions")
    ] = False,
    json: Annotated[bool, flag("The same as --format json.", "--json")] = False,
) -> None:
    """Write the table, its policy as a C header, or its transitions."""
    from stream_q.cli.output import note
    from stream_q.query.export import export

    output = None if str(output) == "-" else output
    kind = format or ("json" if json and not (output and output.suffix) else None)
    if text := export(where.data, where.table, at, output, kind, transitions=transitions):
        note(text)


@command(rich_help_panel=_PANEL)
def plot(
    where: Where,
    kind: Annotated[str, typer.Argument(help="overview, curves, policy or heatmap.")] = "overview",
    output: Annotated[Path, option("A .png or .svg file.", "--output", "-o")] = Path(
        "stream-q.png"
    ),
    compare: Annotated[
        str | None, option("Tables to draw beside each other.", metavar="A,B,...")
    ] = None,
    at: At = None,
    grid: GridOption = None,
    json: Json = False,
) -> None:
    """Draw learning curves, the policy and heat maps."""
    require_extra("plot", "matplotlib")
    from stream_q.query.plots import plot

    tables = [name.strip() for name in compare.split(",")] if compare else [where.table]
    plot(where.data, tables, output, kind, at, grid)
    emit({"output": str(output)}, json, lambda _: print(f"Wrote {output}"))
