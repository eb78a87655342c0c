"""Commands that learn from files, or from the journal."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_q.cli import output, reports
from stream_q.cli.app import command, flag, option, run_async
from stream_q.cli.config import ConfigFile
from stream_q.cli.options import (
    CELLS,
    At,
    ConnectionOptions,
    Definition,
    DryRun,
    Fields,
    FileOptions,
    Json,
    MaxCells,
    MethodOptions,
    PassOptions,
    Rebinning,
    Table,
    Where,
    table_settings,
)
from stream_q.cli.output import counted, emit
from stream_q.core.errors import StreamQError, UsageError
from stream_q.core.labels import listing, printable
from stream_q.core.settings import Settings

if TYPE_CHECKING:
    from stream_q.files.logs_in import Log
    from stream_q.wire.schema import RowSchema

_PANEL = "Learn from logs"
_FORMATS = "CSV, JSON, JSON Lines, Parquet, npz or xlsx; - for standard input."


def _size(done: Mapping[str, Any]) -> str:
    fields = done["fields"]
    return (
        f"the fields {printable(listing(fields, 16))},"
        if fields
        else counted(done["states"], "state")
    )


def _passes(done: Mapping[str, Any]) -> str:
    if done["fields"]:
        return "as a model"
    if done["stable"]:
        return "as a plan"
    return f"in {done['passes']:,} pass{'es' * (done['passes'] > 1)}"


def _import_history(
    where: Where,
    logs: "list[Log]",
    options: dict[str, Any],
    skip_bad: bool,
    dry_run: bool,
    json: bool,
) -> None:
    from stream_q.jobs.carry_over import import_history

    made = import_history(
        where.data, where.table, logs, options, skip_bad=skip_bad, dry_run=dry_run
    )
    done = {
        "table": where.table,
        "rows": made.added,
        "applied": made.transitions,
        "steps": made.steps,
        "states": made.states,
        "notes": made.notes,
    }
    text = (
        f"{'Would learn' if dry_run else 'Learned'} {counted(made.transitions, 'transition')} "
        f"from {counted(made.steps, 'step')} of history into table {where.table}."
    )
    emit(done, json, lambda _: print(text))


def _peek(logs: "list[Log]", schema: "RowSchema", json: bool) -> None:
    for log in logs:
        log.peek(schema)
    found = {"read": [log.account for log in logs]}
    emit(found, json, lambda _: print("This was a dry run, so nothing was changed."))


@command(
    rich_help_panel=_PANEL,
    interrupted="The table is as it was.",
    common=("method", "gamma", "bin", "field", "data", "table"),
)
def train(
    where: Where,
    definition: Definition,
    rule: MethodOptions,
    repeats: PassOptions,
    reading: FileOptions,
    file: ConfigFile,
    files: Annotated[list[Path] | None, typer.Argument(help=_FORMATS)] = None,
    start_from: Annotated[
        Path | None, option("Start a new table from an export or a Q-table.", "--from")
    ] = None,
    again: Annotated[
        bool, flag("Learn a file even if the table has had it.", "--again", panel="File")
    ] = False,
    max_cells: MaxCells = CELLS,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Learn from logs, with no broker."""
    from stream_q.files import tables_in
    from stream_q.files.logs_in import open_log
    from stream_q.jobs import passes as further
    from stream_q.jobs.train import schema_for, train

    if not files and not start_from:
        raise UsageError("Name a file to learn from, or - for standard input.")
    options = file.for_table(where.table, table_settings(file, definition, rule))
    passes = further.Repeats(repeats.passes, repeats.until_stable)
    wanted = Settings().updated(options)
    start = tables_in.read(start_from, reading.dialect, wanted) if start_from else None
    if start and not json:
        reports.imported(str(start_from), start)
    with ExitStack() as stack:
        tell = None if json else reports.account
        logs = [stack.enter_context(open_log(path, reading.dialect, tell)) for path in files or ()]
        if logs and logs[0].is_history(wanted.control):
            return _import_history(where, logs, options, reading.skip_bad, dry_run, json)
        if dry_run:
            return _peek(logs, schema_for(where.data, where.table, options, start, logs), json)
        done = train(
            where.data,
            where.table,
            logs,
            options,
            start=start,
            passes=passes,
            skip_bad=reading.skip_bad,
            again=again,
            max_cells=max_cells,
            progress=stack.enter_context(output.progress()),
        )
    learned = f"Learned {counted(done['rows'], 'transition')} {_passes(done)}"
    text = (
        f"{learned if files else f'Started from {start_from}'}. Table {where.table} has "
        f"{_size(done)} and {counted(len(done['actions']), 'action')}."
    )
    return emit(done, json, lambda _: print(text))


@command(
    rich_help_panel=_PANEL,
    interrupted="Run it again to send the rest.",
    common=("table", "broker", "dry_run"),
)
def publish(
    path: Annotated[Path, typer.Argument(help=_FORMATS, metavar="FILE")],
    connection: ConnectionOptions,
    reading: FileOptions,
    file: ConfigFile,
    table: Table = "default",
    field: Fields = None,
    again: Annotated[
        bool, flag("Send it all, even if the learner has had this file.", "--again")
    ] = False,
    source: Annotated[
        str | None, option("The name to resume under.", show_default="from the content")
    ] = None,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Send a log to a learner. Run it again after an interruption, and it resumes."""

    from stream_q.client.outbox import new_source
    from stream_q.client.publish import publish, schema_at, source_of
    from stream_q.files.logs_in import open_log
    from stream_q.wire.schema import RowSchema

    options = {"fields": field or file.values.get("fields")}
    with open_log(path, reading.dialect, None if json else reports.account) as log:
        if dry_run:
            try:
                schema = run_async(schema_at(connection.client(file, table), options, log))
            except StreamQError as error:
                schema = RowSchema(Settings().updated(options).fields)
                output.note(f"{error} So the table's own bins and fields are not applied.")
            return _peek([log], schema, json)
        name = source or (new_source() if again else source_of(log))
        if again and not source:
            output.note(f"If this is interrupted, resume it with --source {name}")
        connect = partial(connection.client, file, table, name)
        with output.progress() as progress:
            done = run_async(
                publish(connect, log, options, skip_bad=reading.skip_bad, progress=progress)
            )
    text = f"Sent {done['sent']:,} of {counted(done['rows'], 'row')} to table {table}."
    return emit(done, json, lambda _: print(text, "All have their receipt."))


@command(
    rich_help_panel=_PANEL,
    interrupted="The original table is as it was.",
    common=("into", "method", "gamma", "bin", "reward"),
)
def retrain(
    into: Annotated[str, option("The name of the new table.", metavar="NAME")],
    where: Where,
    rule: MethodOptions,
    repeats: PassOptions,
    rebinning: Rebinning,
    file: ConfigFile,
    reward: Annotated[
        str | None, option("A new reward, as an expression.", panel="Table", metavar="EXPRESSION")
    ] = None,
    at: At = None,
    max_cells: MaxCells = CELLS,
    json: Json = False,
) -> None:
    """Learn a table's journal again under other settings, and compare the policies."""
    from stream_q import query
    from stream_q.jobs import passes as further
    from stream_q.jobs.retrain import retrain

    if where.table == into == file.only_table:  # that section is for the new table
        where.table = "default"
    passes = further.Repeats(repeats.passes, repeats.until_stable)
    given = table_settings(file, rule)
    with output.progress() as progress:
        made = retrain(
            where.data,
            where.table,
            into,
            file.for_table(into if into in file.tables else where.table, given),
            bins=rebinning.changes(),
            reward=reward,
            at=at,
            passes=passes,
            max_cells=max_cells,
            progress=progress,
        )
    original = query.open_table(where.data, where.table, made.original)
    done = {"table": into, "applied": made.applied, "notes": made.notes, **made.outcome._asdict()}
    new = query.open_table(where.data, into)
    done["fields"] = [each.field for each in new.settings.bins if new.settings.interpolates]
    has_like_values = original.is_like(new) and not new.settings.plans_ahead
    done["diff"] = query.diff(original, new) if has_like_values else None

    def show(done: dict[str, Any]) -> None:
        print(f"Table {into} has {done['applied']:,} transitions, learned {_passes(done)}.")
        if done["diff"]:
            reports.diff(done["diff"])

    emit(done, json, show)
