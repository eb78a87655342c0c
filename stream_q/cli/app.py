"""The Typer app, and `command`, which gives every command its shared options."""

import copy
import dataclasses
import inspect
import signal
import sys
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_args

import typer
from typer.models import OptionInfo

from stream_q.cli.config import ConfigFile
from stream_q.cli.output import note
from stream_q.core.labels import listing

if TYPE_CHECKING:
    import asyncio

app = typer.Typer(
    help="Learn what to do from live MQTT streams, logs and equipment. Try: stream-q demo",
    epilog="Every option can also be set as STREAM_Q_NAME, or in a --config file.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)

T = TypeVar("T")
Command = Callable[..., None]

_names: dict[str, set[str]] = {}  # each command's options


def run() -> None:
    # Typer builds every registered command at each start, and one is enough.
    named = [c for c in app.registered_commands if [c.name] == sys.argv[1:2]]
    app.registered_commands = named or app.registered_commands
    app(prog_name="stream-q")


def run_async(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    # paho needs a loop that can watch sockets, which the default one on Windows cannot.
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        return runner.run(work)


def run_until_stopped(work: "Callable[[asyncio.Event], Coroutine[Any, Any, None]]") -> None:
    """The event is set by Ctrl-C or SIGTERM."""
    import asyncio

    async def run() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for signum in (signal.SIGINT, signal.SIGTERM):
            signal.signal(
                signum, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(stop.set)
            )
        await work(stop)

    run_async(run())


def option(text: str, *names: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_envvar=False, **more)


def flag(text: str, *names: str, **more: Any) -> Any:
    """An option that takes no value, and so shows no type."""
    return option(text, *names, metavar="", **more)


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"stream-q {version('stream-q')}")
        raise typer.Exit


def _help(context: typer.Context, wanted: bool) -> None:
    if wanted:
        print(context.get_help())
        raise typer.Exit


# Typer's own shows a type, as if it took a value.
Help = Annotated[
    bool,
    flag(
        "Show this and exit.",
        "--help",
        "-h",
        callback=_help,
        is_eager=True,
        allow_from_autoenv=False,
    ),
]


@app.callback()
def _root(
    version: Annotated[bool, flag("Show the version.", "--version", callback=_version)] = False,
    help: Help = False,
) -> None:
    pass


def _load(context: typer.Context, path: Path | None) -> Path | None:
    loaded = context.meta["config"] = ConfigFile.read(path, _names) if path else ConfigFile()
    context.default_map = loaded.defaults(context.info_name or "")
    return path


def _config_file(context: typer.Context) -> ConfigFile:
    file: ConfigFile = context.meta["config"]
    for name in context.params:
        source = context.get_parameter_source(name)
        if source and source.name in ("COMMANDLINE", "ENVIRONMENT"):
            file.overridden.add({"bin": "bins", "field": "fields"}.get(name, name))
    return file


def _name_unused(file: ConfigFile, table: str, into: str | None) -> None:
    if file.tables and not file.tables.keys() & {table, into}:
        note(
            f"The config's sections for {listing(file.tables)} are not used, as the table is "
            f"{table!r}. Choose one with --table."
        )


_Config = Annotated[Path | None, option("A TOML file of settings.", callback=_load, is_eager=True)]
_KEYWORD = inspect.Parameter.KEYWORD_ONLY


def _common_first(
    parameters: list[inspect.Parameter], common: Sequence[str]
) -> list[inspect.Parameter]:
    def placed(parameter: inspect.Parameter) -> inspect.Parameter:
        match get_args(parameter.annotation):
            case (kind, OptionInfo() as shared):
                own = copy.copy(shared)
                own.rich_help_panel = (
                    None if parameter.name in common else own.rich_help_panel or "More"
                )
                return parameter.replace(annotation=Annotated[kind, own])
        return parameter

    by_name = {each.name: placed(each) for each in parameters}
    return [by_name[name] for name in dict.fromkeys([*common, *by_name])]


def command(
    register: Callable[..., Callable[[Command], Any]] = app.command,
    interrupted: str = "",
    common: Sequence[str] = (),
    **details: Any,
) -> Callable[[Command], Command]:
    """Register a command. A dataclass among its parameters stands for the options in its fields.

    Its help begins with the `common` options, if it names any.
    """

    def decorate(function: Command) -> Command:
        own = inspect.signature(function).parameters.values()
        groups: dict[str, Any] = {
            p.name: p.annotation for p in own if dataclasses.is_dataclass(p.annotation)
        }
        parameters = [p for p in own if p.name not in groups]
        for group in groups.values():
            if group is not ConfigFile:
                parameters += inspect.signature(group).parameters.values()
        parameters += [
            inspect.Parameter("config", _KEYWORD, default=None, annotation=_Config),
            inspect.Parameter("help", _KEYWORD, default=False, annotation=Help),
            inspect.Parameter("context", _KEYWORD, annotation=typer.Context),
        ]

        def call(context: typer.Context, config: Path | None, help: bool, **values: Any) -> None:
            if context.invoked_subcommand:
                return
            if function.__name__ != "serve" and "table" in values and not values.get("all"):
                _name_unused(context.meta["config"], values["table"], values.get("into"))
            for name, group in groups.items():
                if group is ConfigFile:
                    values[name] = _config_file(context)
                else:
                    values[name] = group(
                        **{f.name: values.pop(f.name) for f in dataclasses.fields(group)}
                    )
            try:
                function(**values)
            except KeyboardInterrupt:
                print(f"\nInterrupted. {interrupted}".rstrip(), file=sys.stderr)
                raise

        parameters = _common_first(parameters, common) if common else parameters
        signature = inspect.Signature([p.replace(kind=_KEYWORD) for p in parameters])
        call.__dict__["__signature__"] = signature
        call.__annotations__ = {p.name: p.annotation for p in parameters}
        call.__name__, call.__doc__ = function.__name__, function.__doc__
        taken = set(signature.parameters) - {"config", "context", "help"}
        _names.setdefault(function.__name__, set()).update(taken)  # `fleet status` shares a section
        settings = {"auto_envvar_prefix": "STREAM_Q"} | details.pop("context_settings", {})
        register(name=function.__name__, context_settings=settings, **details)(call)
        return function

    return decorate
