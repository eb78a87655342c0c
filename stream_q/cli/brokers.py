"""Commands that run, configure and check a broker."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from stream_q.cli import output
from stream_q.cli.app import app, command, flag, option, run_async
from stream_q.cli.config import ConfigFile
from stream_q.cli.options import AtLeastOnce, ConnectionOptions, Json, Yes, confirm
from stream_q.cli.output import emit
from stream_q.core.errors import UsageError
from stream_q.core.kinds import parse_duration
from stream_q.core.settings import Settings, TableOptions

_PANEL = "The broker"
_group = typer.Typer(rich_markup_mode="markdown")
app.add_typer(_group, name="broker", rich_help_panel=_PANEL)


@command(lambda name, **details: _group.callback(invoke_without_command=True, **details))
def broker(
    port: Annotated[int, option("The port on 127.0.0.1.", metavar="PORT", min=1, max=65535)] = 1883,
    dir: Annotated[Path, option("Where it keeps sessions and queued messages.")] = Path(
        "stream-q-broker"
    ),
) -> None:
    """Run the installed Mosquitto on loopback, set up to drop nothing."""
    from stream_q.brokers import mosquitto

    program = mosquitto.find()
    mosquitto.check_port(port)
    os.execv(program, [program, "-c", str(mosquitto.local_config(dir, port))])


@command(_group.command)
def init(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.", metavar="DIR")],
    file: ConfigFile,
    lan: Annotated[bool, flag("Listen to the network, with passwords and roles.", "--lan")] = False,
    bind: Annotated[
        str | None, option("With --lan: listen on this address only.", metavar="ADDRESS")
    ] = None,
    tls_host: Annotated[
        list[str] | None,
        option("Use TLS, with a certificate for this name or address.", metavar="HOST"),
    ] = None,
    port: Annotated[
        int | None,
        option(
            "The port.", metavar="PORT", min=1, max=65535, show_default="1883, or 8883 with TLS"
        ),
    ] = None,
    prefix: Annotated[str, option("The first level of all topics.")] = "stream-q",
    mounted_at: Annotated[Path | None, option("Where a container will see the folder.")] = None,
    json: Json = False,
) -> None:
    """Write a safe Mosquitto configuration, for a service or a container.

    With --lan and --config, it also grants the topics of that file's controllers.
    """
    from stream_q.brokers import mosquitto

    port = mosquitto.init(
        folder,
        port=port,
        lan=lan,
        bind=bind,
        tls_hosts=tls_host or (),
        prefix=prefix,
        mounted_at=mounted_at,
        controllers=[Settings().updated(each) for each in file.tables.values()],
    )
    host = f"[{bind}]" if bind and ":" in bind else bind or "localhost"
    url = f"{'mqtts' if tls_host else 'mqtt'}://{host}:{port}"
    serve = f"stream-q serve {'--config FILE' if file.tables else '--actions 4'} --broker {url}"
    if lan:
        serve += f" --username learner --password-file {folder / 'learner.password'}"
    if tls_host:
        serve += f" --ca-file {folder / 'ca.crt'}"
    names = sorted(path.name for path in folder.iterdir())
    text = (
        f"Wrote {', '.join(names)} in {folder}.\n\n"
        f"  mosquitto -c {folder / 'mosquitto.conf'}\n  {serve}\n\n"
        "Started by root, Mosquitto becomes the user mosquitto, who must own its files: see "
        "docs/broker.md."
    )
    emit({"folder": str(folder), "files": names, "url": url}, json, lambda _: print(text))


def _seconds(text: str) -> float:
    try:
        return parse_duration(float(text) if text.replace(".", "", 1).isdecimal() else text)
    except ValueError as error:
        raise UsageError(f"Bad --listen: {error}.") from None


@command(rich_help_panel=_PANEL, common=("broker", "config", "listen"))
def doctor(
    connection: ConnectionOptions,
    file: ConfigFile,
    listen: Annotated[
        str,
        option("How long to listen to a config's devices; 0 to check the broker.", metavar="TIME"),
    ] = "30s",
    at_least_once: AtLeastOnce = False,
    json: Json = False,
) -> None:
    """Check a broker, or the devices of a config's controllers, and say how to mend what is wrong.

    While it listens to devices, it sends nothing.
    """
    from stream_q.brokers import checkup
    from stream_q.brokers.doctor import examine
    from stream_q.service.controllers import programs
    from stream_q.transport.mqtt.topics import Topics

    broker, topics = (
        connection.to_broker(file),
        Topics(topic=connection.topic, prefix=connection.prefix),
    )
    seconds = _seconds(listen)
    general: dict[str, Any] = {
        name: file.values[name] for name in ("actions", "bins") if name in file.values
    }
    if (controllers := programs(TableOptions(general, file.tables), None)) and seconds:
        output.note(f"Listening for {seconds:g} s. Switch the device by hand, to see its reports.")
        findings = run_async(checkup.listen(broker, topics, controllers, seconds))
    else:
        findings = run_async(examine(broker, topics, at_least_once=at_least_once))

    def show(_: Any) -> None:
        rows = []
        for check, level, detail, fix in findings:
            rows += [(level, check, detail), *([("", "  fix:", fix)] if fix else [])]
        output.table(None, rows)

    healthy = all(finding.level != "failed" for finding in findings)
    emit({"ok": healthy, "findings": [finding._asdict() for finding in findings]}, json, show)
    raise typer.Exit(0 if healthy else 1)


@command(rich_help_panel=_PANEL)
def sessions(
    connection: ConnectionOptions,
    file: ConfigFile,
    names: Annotated[
        list[str] | None, typer.Argument(help="With --end: these, wherever their folders are.")
    ] = None,
    end: Annotated[bool, flag("End those whose data folder is gone.", "--end")] = False,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """List the learners' sessions on a broker, or end those that no learner will come back to."""
    from stream_q.service import leftovers
    from stream_q.transport.mqtt.topics import Topics

    broker, topics = connection.to_broker(file), Topics(prefix=connection.prefix)

    def agree(chosen: list[leftovers.Listed]) -> bool:
        for each in chosen:
            output.note(f"Session {each.name} keeps messages for {each.folder or 'some folder'}.")
        return confirm("Delete those messages?", yes)

    def show(found: list[dict[str, Any]]) -> None:
        if end or not found:
            print(f"{'Ended' if end else 'There are'} {output.counted(len(found), 'session')}.")
            return
        heads = leftovers.Listed._fields
        output.table(heads, [[output.label(each[head]) for head in heads] for each in found])
        if any(each["standing"] == "folder gone" for each in found):
            print("\nEnd those whose folder is gone with: stream-q sessions --end")

    work = (
        leftovers.end(broker, topics, names or (), agree)
        if end
        else leftovers.listed(broker, topics)
    )
    emit([each._asdict() for each in run_async(work)], json, show)
