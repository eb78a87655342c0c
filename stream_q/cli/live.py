"""Commands that run until they are done or stopped: the learner, actors and the dashboard."""

import os
import signal
import threading
import time
from contextlib import AbstractContextManager, AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from stream_q.advice import require_extra
from stream_q.cli import output
from stream_q.cli.actors import Actor, show_day, show_house, show_run
from stream_q.cli.app import command, flag, option, run_async, run_until_stopped
from stream_q.cli.config import ConfigFile
from stream_q.cli.options import (
    CELLS,
    DATA,
    AtLeastOnce,
    ConnectionOptions,
    Data,
    Definition,
    Exploration,
    Json,
    MaxCells,
    MethodOptions,
    Port,
    Table,
    Where,
    table_settings,
)
from stream_q.cli.output import emit
from stream_q.core import limits
from stream_q.core.errors import UsageError

_PANEL = "Learn live"
_WATCHABLE_TICKS = 100.0
_BROWSER_SECONDS = 10


def _dashboard(
    data: Path, port: int, visited: threading.Event | None = None, **access: Any
) -> AbstractContextManager[str]:
    require_extra("dashboard", "plotly", "prometheus_client", "starlette", "uvicorn")
    from stream_q.dashboard.access import Access
    from stream_q.dashboard.server import serving

    return serving(data, Access(**access), port, visited)


@command(rich_help_panel=_PANEL, common=("house", "method", "env", "dashboard", "data"))
def demo(
    actor: Actor,
    rule: MethodOptions,
    connection: ConnectionOptions,
    file: ConfigFile,
    data: Annotated[
        Path | None,
        option("Keep the table here.", metavar="DIR", show_default="a temporary folder"),
    ] = None,
    table: Table = "default",
    house: Annotated[
        bool, flag("Run a simulated house's heater from a config.", "--house")
    ] = False,
    days: Annotated[int, option("For how long the house runs.", min=1)] = 21,
    dashboard: Annotated[bool, flag("Watch it in a browser.", "--dashboard")] = False,
    port: Port = 8080,
    json: Json = False,
) -> None:
    """A broker, a learner and a grid-world actor, all in one. Start here.

    It brings its own broker, unless --broker or STREAM_Q_BROKER names one.
    """
    import asyncio
    import logging
    import secrets
    import tempfile
    import webbrowser
    from urllib.parse import urlencode

    from stream_q import Client, Learner
    from stream_q.brokers.embedded import embedded_broker
    from stream_q.simulator import heating
    from stream_q.transport.tasks import first_of

    logging.getLogger("stream_q").setLevel(logging.WARNING)
    # Topics of its own, so that a demo on a real broker never feeds a real learner or heater.
    prefix = f"{connection.prefix}/demo-{secrets.token_hex(4)}"
    names: dict[str, Any] = {"table": heating.TABLE if house else table, "prefix": prefix}
    fitting, play = actor.prepare(watched=dashboard)
    if rule.method == "model" and not (house or actor.env):
        raise UsageError(
            "The grid world's states are labels, and a model needs readings. Add --env "
            "Pendulum-v1, which needs the gym extra, or try --house."
        )
    if house:
        fitting = {"tables": {heating.TABLE: heating.settings(prefix) | table_settings(file, rule)}}

    async def run() -> None:
        # Not through SIGINT, which a shell has a background job ignore.
        if task := asyncio.current_task():
            stop = partial(asyncio.get_running_loop().call_soon_threadsafe, task.cancel)
            signal.signal(signal.SIGTERM, lambda *_: stop())
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            folder = data or Path(stack.enter_context(tempfile.TemporaryDirectory()))
            if dashboard:
                url = stack.enter_context(_dashboard(folder, port, visited := threading.Event()))
            if connection.broker:
                broker = connection.to_broker(file)
            else:
                broker = await enter(embedded_broker())
            client = await enter(Client(broker, **names))
            options: dict[str, Any] = (
                fitting | table_settings(file, rule) | {"snapshot_every": 5000}
            )
            own = f"{prefix}/{names['table']}/transitions"  # so that other tables are left alone
            learner = await enter(
                Learner(folder, broker, topic=own, persistent=False, **names, **options)
            )
            if dashboard:
                url += f"#{urlencode({'table': names['table']})}"
                output.note(f"The dashboard is at {url}")
                threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
                await asyncio.to_thread(visited.wait, _BROWSER_SECONDS)
            if house:
                on_day = (lambda *_: None) if json else show_day
                heated = heating.simulate(
                    broker,
                    prefix,
                    days,
                    actor.seed,
                    actor.pace or (_WATCHABLE_TICKS if dashboard else None),
                    on_day,
                )
                emit(await first_of(heated, learner.wait()), json, show_house)
            else:
                emit(await first_of(play(client), learner.wait()), json, show_run)
                if not json:
                    _suggest(data, table)
            if dashboard:
                print(end="", flush=True)
                output.note("The dashboard stays up until Ctrl-C.")
                await asyncio.Event().wait()

    try:
        run_async(run())
    except asyncio.CancelledError:
        raise SystemExit(128 + signal.SIGTERM) from None


def _suggest(data: Path | None, table: str) -> None:
    where = Where(data or DATA, table)
    rows = [
        (f"stream-q show {where}", "every value"),
        (f"stream-q history 0 {where}", "how the first move was learned"),
    ] if data else [("stream-q demo --data demo-data", "keep the table, to query it")]  # fmt: skip
    rows += [
        ("stream-q demo --gamma 0.5 --slip 0.1", "other settings"),
        ("stream-q demo --house", "a heater, run from a config file"),
        ("stream-q serve --actions 4", "learn from your own stream"),
    ]
    print("\nTry next:")
    output.table(None, [(f"  {line}", f"# {why}") for line, why in rows])


@command(rich_help_panel=_PANEL, common=("actions", "method", "config", "data", "broker"))
def serve(
    where: Where,
    definition: Definition,
    rule: MethodOptions,
    exploration: Exploration,
    connection: ConnectionOptions,
    file: ConfigFile,
    snapshot_every: Annotated[int, option("Transitions between snapshots.")] = 100_000,
    snapshot_interval: Annotated[float, option("Seconds between snapshots.")] = 60.0,
    max_cells: MaxCells = CELLS,
    max_tables: Annotated[int, option("The most tables.")] = limits.TABLES,
    client_id: Annotated[
        str | None,
        option("The MQTT session's id, which is remembered.", show_default="a random one"),
    ] = None,
    at_least_once: AtLeastOnce = False,
) -> None:
    """Run the learner."""

    from stream_q import Learner

    learner = Learner(
        where.data,
        connection.to_broker(file),
        table=where.table,
        topic=connection.topic,
        prefix=connection.prefix,
        tables=file.tables,
        client_id=client_id,
        at_least_once=at_least_once,
        snapshot_every=snapshot_every,
        snapshot_interval=snapshot_interval,
        max_cells=max_cells,
        max_tables=max_tables,
        **table_settings(file, definition, rule, exploration),
    )

    run_until_stopped(learner.run)


@command(rich_help_panel=_PANEL)
def wait(
    connection: ConnectionOptions,
    file: ConfigFile,
    table: Table = "default",
    timeout: Annotated[float, option("Give up after so many seconds.", min=0)] = 60,
) -> None:
    """Wait until a learner is running, and has learned all that was published so far."""
    from stream_q.client.waiting import SOURCE, caught_up

    run_async(caught_up(connection.client(file, table, SOURCE), timeout))


@command(rich_help_panel=_PANEL, common=("episodes", "env", "table", "broker"))
def simulate(
    actor: Actor,
    connection: ConnectionOptions,
    file: ConfigFile,
    table: Table = "default",
    json: Json = False,
) -> None:
    """Play a grid world or a Gymnasium task, and teach it to a running learner."""

    _, play = actor.prepare()

    async def run() -> Any:
        async with connection.client(file, table) as client:
            return await play(client)

    emit(run_async(run()), json, show_run)


@command(rich_help_panel="Ask")
def dashboard(
    file: ConfigFile,
    data: Data = DATA,
    port: Port = 8080,
    host: Annotated[
        str, option("The address to listen on. Beyond loopback it needs a token.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, option("A further host name to answer to.", metavar="NAME")
    ] = None,
    token_file: Annotated[
        Path | None, option("Holds the token, unless STREAM_Q_TOKEN does; made if missing.")
    ] = None,
) -> None:
    """A live, read-only web page, with a JSON API and Prometheus /metrics."""
    from stream_q.dashboard.access import token_from

    token = os.environ.get("STREAM_Q_TOKEN") or file.values.get("token")
    token = token or (token_file and token_from(token_file))
    with (
        _dashboard(data, port, host=host, names=allow_host or (), token=token) as url,
        suppress(KeyboardInterrupt),
    ):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        output.note(f"The dashboard is ready at {url}")
        while True:
            time.sleep(3600)
