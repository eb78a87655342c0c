"""Commands that look after the store."""

from pathlib import Path
from typing import Annotated, Any

import typer

from stream_q.cli import output
from stream_q.cli.app import command, flag, option
from stream_q.cli.options import DATA, At, Data, Json, Where, Yes, confirm
from stream_q.cli.output import emit
from stream_q.core.errors import UsageError

_PANEL = "Look after the store"

Moment = Annotated[str | None, typer.Argument(help="A transition count, a time, an age or a tag.")]


def _one(moment: str | None, named: str | None) -> str:
    if (moment is None) == (named is None):
        raise UsageError("Name one moment: a transition count, a time, an age (1d) or a tag.")
    return moment or named or ""


@command(rich_help_panel=_PANEL)
def tag(
    name: Annotated[str, typer.Argument(help="The tag.")],
    where: Where,
    at: At = None,
    delete: Annotated[bool, flag("Remove the tag.", "--delete")] = False,
    json: Json = False,
) -> None:
    """Name a moment, and protect it from pruning."""
    from stream_q.jobs import tags

    applied = None
    if delete:
        tags.untag(where.data, where.table, name)
    else:
        applied = tags.tag(where.data, where.table, name, at)
    text = f"Removed {name}." if applied is None else f"{name} is transition {applied:,}."
    emit({"tag": name, "applied": applied}, json, lambda _: print(text))


@command(rich_help_panel=_PANEL)
def pin(
    moment: Annotated[str, typer.Argument(help="A count, a time, an age or a tag; or none.")],
    where: Where,
    json: Json = False,
) -> None:
    """Answer and control with an earlier moment's policy, while learning goes on."""
    from stream_q.jobs.pin import pin

    found = pin(where.data, where.table, None if moment.strip().lower() == "none" else moment)
    text = "Answers come from the live table."
    if found:
        undo = f"stream-q pin none {where}"
        text = f"Answers come from transition {found.moment.applied:,}. To undo that: {undo}"
    done = {
        "table": where.table,
        "pinned": found and found.name,
        "applied": found and found.moment.applied,
    }
    emit(done, json, lambda _: print(text.strip()))


@command(rich_help_panel=_PANEL)
def rollback(
    where: Where,
    moment: Moment = None,
    to: Annotated[str | None, option("The same as MOMENT.", "--to", "--at")] = None,
    json: Json = False,
) -> None:
    """Return a table's values to a moment. No history is lost."""
    from stream_q.jobs.rollback import rollback

    done = rollback(where.data, where.table, _one(moment, to))
    text = (
        f"The values are as they were at {done['to']:,}. "
        f"To undo that: stream-q rollback {done['undo']} {where}"
    )
    emit(done, json, lambda _: print(text))


@command(rich_help_panel=_PANEL)
def prune(
    where: Where,
    moment: Moment = None,
    before: Annotated[str | None, option("The same as MOMENT.", "--before", "--at")] = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Free disk by dropping the history before a moment. The values stay as they are."""
    from stream_q.jobs.prune import Pruned, prune

    def agree(loss: Pruned) -> bool:
        output.note(
            f"This deletes {loss['transitions']:,} transitions (about "
            f"{output.size(loss['about_bytes'])}), from {output.local_time(loss['since'])} to "
            f"{output.local_time(loss['until'])}. Queries, rollback, retrain and export will reach "
            f"back only to transition {loss['kept_from']:,}."
        )
        return confirm("Delete them?", yes)

    done = prune(where.data, where.table, _one(moment, before), agree)
    text = (
        f"Freed {output.size(done['freed_bytes'])}."
        if done["pruned"]
        else f"Nothing was deleted: {done['why']}."
    )
    emit(done, json, lambda _: print(text))


@command(rich_help_panel=_PANEL)
def drop(
    names: Annotated[
        list[str] | None, typer.Argument(help="The tables.", metavar="TABLE...")
    ] = None,
    data: Data = DATA,
    table: Annotated[str | None, option("The same as TABLE.", metavar="NAME")] = None,
    empty: Annotated[bool, flag("Every table that has learned nothing.", "--empty")] = False,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Delete tables, with all their history."""
    from stream_q.core.labels import listing
    from stream_q.jobs.drop import Dropped, drop

    def agree(loss: Dropped) -> bool:
        lost = output.counted(loss["transitions"], "transition")
        output.note(f"This deletes {listing(loss['tables'])}, with {lost}.")
        return confirm("Delete them?", yes)

    # A config file or a variable may name a table too, and must not add one to those given.
    chosen = names or ([table] if table and not empty else [])
    if not chosen and not empty:
        raise UsageError("Name the tables to delete, or pass --empty.")
    done = drop(data, chosen, agree, empty=empty)
    tables, freed = output.counted(len(done["tables"]), "table"), output.size(done["freed_bytes"])
    emit(done, json, lambda _: print(f"Deleted {tables}, and freed {freed}."))


@command(rich_help_panel=_PANEL)
def backup(
    target: Annotated[Path, typer.Argument(help="A new data folder.")],
    data: Data = DATA,
    json: Json = False,
) -> None:
    """Copy the data folder as it is at one instant, while the learner runs."""
    from stream_q.jobs.backup import backup

    done = backup(data, target)
    emit(done, json, lambda _: print(f"Copied {output.size(done['bytes'])} to {target}."))


@command(rich_help_panel=_PANEL)
def restore(
    backup: Annotated[Path, typer.Argument(help="A folder that `stream-q backup` made.")],
    data: Data = DATA,
    json: Json = False,
) -> None:
    """Make a new data folder from a backup, to take the original's place and its MQTT session."""
    from stream_q.jobs.backup import restore

    text = f"Restored {backup} to {data}. What the original learned after the backup is not in it."
    emit(restore(backup, data), json, lambda _: print(text))


@command(rich_help_panel=_PANEL)
def verify(data: Data = DATA, json: Json = False) -> None:
    """Check every checksum, and every stored value against the rule."""
    from stream_q.query.verify import verify

    def show(tables: list[dict[str, Any]]) -> None:
        for found in tables:
            damaged = len(found["damaged_snapshots"])
            more = (
                f" {damaged} damaged snapshots are passed over; nothing is lost." if damaged else ""
            )
            print(
                f"{output.label(found['table'])}: sound, with "
                f"{output.counted(found['transitions'], 'transition')}.{more}"
            )

    emit(verify(data), json, show)
