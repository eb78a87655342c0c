"""Commands that make, run and change a fleet."""

import os
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_q.advice import require_extra
from stream_q.cli import output
from stream_q.cli.app import Help, app, command, flag, option, run_async, run_until_stopped
from stream_q.cli.config import ConfigFile
from stream_q.cli.options import (
    DATA,
    AtLeastOnce,
    ConnectionOptions,
    Data,
    Definition,
    Exploration,
    Json,
    MethodOptions,
    Table,
    Yes,
    confirm,
    password_from,
    table_settings,
)
from stream_q.cli.output import counted, emit, label, number
from stream_q.core.labels import check_name
from stream_q.core.settings import TableOptions

if TYPE_CHECKING:
    import asyncio

    from stream_q.service.fleet.records import Drop, Tag
    from stream_q.service.fleet.streams import Address

_group = typer.Typer(
    help="Many machines and failover, on RabbitMQ streams.",
    rich_markup_mode="markdown",
    no_args_is_help=True,
)
app.add_typer(_group, name="fleet", rich_help_panel="Learn live")
_command = command(_group.command)
_MB = 10**6


@_group.callback()
def _fleet(help: Help = False) -> None:
    pass


@dataclass
class FleetOptions:
    fleet: Annotated[
        str,
        option(
            "Its RabbitMQ: rabbitmq-stream://HOST,HOST or rabbitmq-stream+tls://.",
            panel="Fleet",
            metavar="URL",
        ),
    ] = "rabbitmq-stream://localhost:5552"
    name: Annotated[str, option("How the names of its streams begin.", panel="Fleet")] = "stream-q"
    fleet_username: Annotated[
        str | None,
        option(
            "Its password comes from STREAM_Q_FLEET_PASSWORD or a file.",
            panel="Fleet",
            show_default="guest on loopback",
        ),
    ] = None
    fleet_password_file: Annotated[
        Path | None, option("A file that holds the password.", panel="Fleet")
    ] = None
    fleet_ca_file: Annotated[
        Path | None, option("The CA that signed RabbitMQ's certificate.", panel="Fleet")
    ] = None
    fleet_cert_file: Annotated[Path | None, option("A client certificate.", panel="Fleet")] = None
    fleet_key_file: Annotated[Path | None, option("Its private key.", panel="Fleet")] = None

    def address(self) -> "Address":
        """Call it before importing the fleet's modules, which need the extra."""
        require_extra("fleet", "rstream")
        from stream_q.service.fleet.streams import Address
        from stream_q.transport.streams.cluster import Cluster

        password = password_from(self.fleet_password_file) or os.environ.get(
            "STREAM_Q_FLEET_PASSWORD"
        )
        files = self.fleet_ca_file, self.fleet_cert_file, self.fleet_key_file
        return Address(Cluster(self.fleet, self.fleet_username, password, *files), self.name)


def _until_stopped(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    from stream_q.transport.tasks import first_of

    async def run(stop: "asyncio.Event") -> None:
        await first_of(work(), stop.wait())

    run_until_stopped(run)


def _make(address: "Address", wanted: "Sequence[Tag | Drop]") -> None:
    from stream_q.service.fleet import changes, streams

    run_async(streams.once(address, lambda fleet: changes.make(fleet, wanted)))
    print("The change is made.")


@_command
def init(
    place: FleetOptions,
    definition: Definition,
    rule: MethodOptions,
    exploration: Exploration,
    file: ConfigFile,
    partitions: Annotated[
        int | None,
        option(
            "The most workers that can share the work. It cannot change.",
            min=1,
            max=1024,
            show_default="8",
        ),
    ] = None,
    keep_mb: Annotated[
        float,
        option("How much of each partition RabbitMQ keeps. Only the first init sets it.", min=0.01),
    ] = 5000,
    json: Json = False,
) -> None:
    """Create the fleet's streams, or change its tables' settings."""
    address = place.address()
    from stream_q.service.fleet import streams

    options = TableOptions(table_settings(file, definition, rule, exploration), file.tables)
    fleet_config = run_async(streams.init(address, partitions, options, int(keep_mb * _MB)))
    size = counted(fleet_config.partitions, "partition")
    text = f"Fleet {address.name} has {size}, and its settings are in the log."
    emit({"name": address.name, "partitions": fleet_config.partitions}, json, lambda _: print(text))


@_command
def bridge(
    place: FleetOptions,
    connection: ConnectionOptions,
    file: ConfigFile,
    data: Data = Path("stream-q-bridge"),
    table: Table = "default",
    spool_mb: Annotated[
        float, option("The most that it keeps while the log is out of reach.", min=0.01)
    ] = 1000,
    at_least_once: AtLeastOnce = False,
) -> None:
    """Forward one MQTT broker's messages to the fleet, and publish the replies."""
    address = place.address()
    from stream_q.service.config import Config
    from stream_q.service.fleet.bridge import Bridge
    from stream_q.transport.mqtt.topics import Topics

    config = Config(
        data, Topics(table, connection.topic, connection.prefix), at_least_once=at_least_once
    )
    run_until_stopped(Bridge(address, connection.to_broker(file), config, int(spool_mb * _MB)).run)


@_command
def work(
    place: FleetOptions,
    data: Data = Path("stream-q-worker"),
    accept_gaps: Annotated[
        bool, flag("Go on without records that the log has lost.", "--accept-gaps")
    ] = False,
) -> None:
    """Learn the partitions that RabbitMQ gives this worker. Its folder is a cache."""
    address = place.address()
    from stream_q.service.fleet.worker import Worker

    _until_stopped(Worker(address, data, accepts_gaps=accept_gaps).run)


@_command
def follow(
    place: FleetOptions,
    data: Data = DATA,
    only: Annotated[list[str] | None, option("Just these tables.", metavar="A,B,...")] = None,
    once: Annotated[bool, flag("Stop when it has caught up.", "--once")] = False,
) -> None:
    """Keep a copy of the fleet's tables, for queries and the dashboard."""
    address = place.address()
    from stream_q.service.fleet.follower import Follower

    tables = [check_name(name.strip()) for names in only or () for name in names.split(",")]
    _until_stopped(Follower(address, data, tables, once=once).run)


@_command
def status(place: FleetOptions, json: Json = False) -> None:
    """Each partition's owner and lag."""
    address = place.address()
    from stream_q.service.fleet import streams

    def show(found: list[Any]) -> None:
        rows = [
            (
                str(s["partition"]),
                label(s["owner"]),
                number(s["position"]),
                number(s["lag"]),
                s["problem"] or "",
            )
            for s in found
        ]
        output.table(
            ("partition", "owner", "records read", "lag", "problem"), rows, right=(0, 2, 3)
        )

    emit(run_async(streams.once(address, streams.Fleet.standings)), json, show)


@_command
def tag(
    label: Annotated[str, typer.Argument(help="The tag.", metavar="TAG")],
    place: FleetOptions,
    table: Table = "default",
    at: Annotated[int | None, option("A transition count.", show_default="now")] = None,
    delete: Annotated[bool, flag("Remove the tag.", "--delete")] = False,
) -> None:
    """Name a moment of a table, in every follower."""
    address = place.address()
    from stream_q.service.fleet.records import Tag
    from stream_q.store.moments import check_tag

    _make(address, [Tag(table=check_name(table), name=check_tag(label), at=at, delete=delete)])


@_command
def rollback(
    moment: Annotated[str, typer.Argument(help="A transition count, a time, an age or a tag.")],
    place: FleetOptions,
    data: Annotated[
        Path, option("A follower's folder, which has that moment.", metavar="DIR")
    ] = DATA,
    table: Table = "default",
) -> None:
    """Return a table's values to a moment, in the whole fleet."""
    address = place.address()
    from stream_q.service.fleet import changes, streams

    applied = run_async(
        streams.once(address, lambda fleet: changes.roll_back(fleet, data, table, moment))
    )
    print(f"The rollback to transition {applied:,} is in the log.")


@_command
def drop(
    names: Annotated[list[str], typer.Argument(help="The tables.", metavar="TABLE...")],
    place: FleetOptions,
    yes: Yes = False,
) -> None:
    """Delete tables, in the whole fleet."""
    address = place.address()
    from stream_q.service.fleet.records import Drop

    if confirm("Delete them, with all their history?", yes):
        _make(address, [Drop(table=check_name(name)) for name in dict.fromkeys(names)])
