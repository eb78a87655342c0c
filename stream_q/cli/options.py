"""Groups of options that several commands share."""

import os
import shlex
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_q.cli.app import flag, option
from stream_q.cli.config import ConfigFile
from stream_q.core import limits
from stream_q.core.errors import UsageError
from stream_q.core.settings import Settings
from stream_q.files.dialect import Dialect

if TYPE_CHECKING:
    from stream_q.client import Broker, Client

DATA = Path("stream-q-data")

Data = Annotated[Path, option("The data folder.", metavar="DIR")]
Table = Annotated[str, option("The table's name.", metavar="NAME")]
Json = Annotated[bool, flag("Print JSON.", "--json")]
Yes = Annotated[bool, flag("Do not ask.", "--yes", "-y")]
At = Annotated[
    str | None, option("A transition count, a time, an age (10m) or a tag.", metavar="MOMENT")
]
GridOption = Annotated[
    str | None, option("The grid that the states lie on, such as 5x5 or 8x8:LDRU.", metavar="SIZE")
]
MaxCells = Annotated[int, option("The most cells over all tables.")]
Port = Annotated[int, option("The dashboard's port; 0 for any free one.")]
AtLeastOnce = Annotated[
    bool,
    flag("Accept a broker on which a crash can double plain messages.", "--at-least-once"),
]
DryRun = Annotated[bool, flag("Only say how the file would be read.", "--dry-run", panel="File")]
CELLS = limits.CELLS


def _default(setting: str) -> str:
    return f"as stored, or {str(getattr(Settings(), setting)).removesuffix('.0')}"


@dataclass
class Where:
    data: Data = DATA
    table: Table = "default"

    def __str__(self) -> str:
        """As options for a suggested command."""
        data = ["--data", str(self.data)] if self.data != DATA else []
        return shlex.join([*data, *(["--table", self.table] if self.table != "default" else [])])


@dataclass
class ConnectionOptions:
    broker: Annotated[
        str | None,
        option(
            "mqtt://, mqtts://, ws:// or wss://.",
            panel="Broker",
            metavar="URL",
            show_default="mqtt://localhost:1883",
        ),
    ] = None
    username: Annotated[
        str | None, option("Its password comes from STREAM_Q_PASSWORD or a file.", panel="Broker")
    ] = None
    password_file: Annotated[
        Path | None, option("A file that holds the password.", panel="Broker")
    ] = None
    ca_file: Annotated[
        Path | None, option("The CA that signed the broker's certificate.", panel="Broker")
    ] = None
    cert_file: Annotated[Path | None, option("A client certificate.", panel="Broker")] = None
    key_file: Annotated[Path | None, option("Its private key.", panel="Broker")] = None
    protocol: Annotated[str, option("The MQTT version: auto, 5 or 3.1.1.", panel="Broker")] = "auto"
    prefix: Annotated[str, option("The first level of all topics.", panel="Broker")] = "stream-q"
    topic: Annotated[
        str | None,
        option("Where transitions go.", panel="Broker", show_default="PREFIX/{table}/transitions"),
    ] = None

    def to_broker(self, file: ConfigFile) -> "Broker":
        from stream_q.transport.mqtt.broker import Broker

        password = (
            password_from(self.password_file)
            or os.environ.get("STREAM_Q_PASSWORD")
            or file.values.get("password")
        )
        files = (self.ca_file, self.cert_file, self.key_file)
        return Broker(
            self.broker or Broker.url,
            self.username,
            password and str(password),
            *files,
            self.protocol,
        )

    def client(self, file: ConfigFile, table: str, source: str | None = None) -> "Client":
        """One with a `source` sends a file, which it can send again."""
        from stream_q.client import Client

        return Client(
            self.to_broker(file),
            table=table,
            topic=self.topic,
            prefix=self.prefix,
            source=source,
            resendable=source is not None,
        )


@dataclass
class MethodOptions:
    method: Annotated[
        str | None,
        option(
            "q-learning; plan, which needs far fewer transitions; or model, for readings.",
            panel="Learning",
            show_default=_default("method"),
        ),
    ] = None
    half_life: Annotated[
        float | None,
        option(
            "For plan and model: an outcome counts half after so many transitions; 0 for never.",
            panel="Learning",
            show_default=_default("half_life"),
        ),
    ] = None
    alpha: Annotated[
        float | None,
        option("The learning rate.", panel="Learning", show_default=_default("alpha")),
    ] = None
    gamma: Annotated[
        float | None,
        option(
            "The discount: how much later rewards count, 0 to 1.",
            panel="Learning",
            show_default=_default("gamma"),
        ),
    ] = None
    alpha_decay: Annotated[
        float | None,
        option("Lowers the rate to alpha / (1 + this x the cell's visits).", panel="Learning"),
    ] = None
    alpha_min: Annotated[
        float | None,
        option(
            "The lowest that the rate gets.", panel="Learning", show_default=_default("alpha_min")
        ),
    ] = None


Fields = Annotated[
    list[str] | None,
    option(
        "Read a field from another key or column: reward=metrics.score, state=x,y or episode=run.",
        panel="Table",
        metavar="NAME=PATH",
    ),
]


Bins = Annotated[
    list[str] | None,
    option(
        "Bin a sensor's field evenly, or at edges: temperature=15..25/10, price=0.2,0.3.",
        panel="Table",
        metavar="FIELD=BINS",
    ),
]


@dataclass
class Rebinning:
    bin: Annotated[
        list[str] | None,
        option(
            "New bins for a field, as temperature=15..25/10; or temperature=- to drop it.",
            panel="Table",
            metavar="FIELD=BINS",
        ),
    ] = None

    def changes(self) -> dict[str, dict[str, Any] | None]:
        """By field. None drops it."""
        changes: dict[str, dict[str, Any] | None] = {}
        for text in self.bin or ():
            name, _, bounds = text.partition("=")
            changes[name] = None if bounds.strip() == "-" else _bin(text)[1]
        return changes


@dataclass
class Definition:
    actions: Annotated[
        str | None,
        option("A count N for 0..N-1, or names: heat,idle.", panel="Table", metavar="N|NAMES"),
    ] = None
    states: Annotated[
        int | None, option("Declare the states 0..N-1, and reject others.", panel="Table")
    ] = None
    bin: Bins = None
    field: Fields = None
    grid: Annotated[
        str | None, option("Its layout, for drawing: 5x5, 8x8:LDRU.", panel="Table", metavar="SIZE")
    ] = None


@dataclass
class Exploration:
    explore: Annotated[
        str | None,
        option(
            "epsilon, ucb, none, or for plan and model optimistic.",
            panel="Devices",
            show_default="as stored, or by the method",
        ),
    ] = None
    epsilon: Annotated[
        float | None,
        option(
            "The share of replies that explore.", panel="Devices", show_default=_default("epsilon")
        ),
    ] = None
    epsilon_decay: Annotated[
        float | None, option("Multiplies epsilon after each transition.", panel="Devices")
    ] = None
    epsilon_min: Annotated[
        float | None,
        option(
            "The lowest that epsilon gets.", panel="Devices", show_default=_default("epsilon_min")
        ),
    ] = None
    ucb: Annotated[
        float | None,
        option("The weight of UCB's bonus.", panel="Devices", show_default=_default("ucb")),
    ] = None
    fallback: Annotated[
        str | None, option("The action where there is no evidence.", panel="Devices")
    ] = None
    max_silence: Annotated[
        float | None,
        option(
            "Seconds after which two observations are not joined.",
            panel="Devices",
            show_default=_default("max_silence"),
        ),
    ] = None


@dataclass
class FileOptions:
    skip_bad: Annotated[
        bool, flag("Keep bad rows as rejects, and go on.", "--skip-bad", panel="File")
    ] = False
    decimal: Annotated[
        str | None, option("The decimal mark of a CSV file: . or ,", panel="File")
    ] = None
    keep_spaces: Annotated[
        bool, flag("Spaces around a CSV label are part of it.", "--keep-spaces", panel="File")
    ] = False
    encoding: Annotated[
        str, option("Of a text file with no byte-order mark, such as cp1252.", panel="File")
    ] = "utf-8"
    sheet: Annotated[str | None, option("Which sheet of a workbook.", panel="File")] = None
    one_step: Annotated[
        bool, flag("Each row is a whole episode, as in a bandit's log.", "--one-step", panel="File")
    ] = False

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.decimal, self.keep_spaces, self.encoding, self.sheet, self.one_step)


@dataclass
class PassOptions:
    passes: Annotated[
        int | None, option("How often to go through it all.", panel="Learning", show_default="1")
    ] = None
    until_stable: Annotated[
        bool,
        flag(
            "Solve it: the same as --method plan.",
            "--until-stable",
            panel="Learning",
        ),
    ] = False


def password_from(path: Path | None) -> str | None:
    try:
        return path.read_text(encoding="utf-8-sig").rstrip("\r\n") if path else None
    except (OSError, ValueError):
        raise UsageError(f"Cannot read {path}. Check the password file.") from None


def confirm(question: str, yes: bool) -> bool:
    """Before something is deleted."""
    if not yes and not sys.stdin.isatty():
        raise UsageError("Nothing was deleted. Add --yes to go ahead.")
    return yes or typer.confirm(question, err=True)


def table_settings(file: ConfigFile, *groups: Any) -> dict[str, Any]:
    """The table settings that were given, in the form that `Settings.updated` reads."""
    given = {name: value for group in groups for name, value in asdict(group).items()}
    if "bin" in given:
        given["bins"] = dict(map(_bin, given.pop("bin") or ())) or file.values.get("bins")
    if "field" in given:
        given["fields"] = given.pop("field") or file.values.get("fields")
    return {name: value for name, value in given.items() if value is not None}


def _bin(text: str) -> tuple[str, dict[str, Any]]:
    name, _, bounds = text.partition("=")
    if not bounds:
        return name, {}
    if bounds == "number":
        return name, {"edges": []}
    try:
        if "," in bounds:  # a lone number could be meant as a count
            return name, {"edges": list(map(float, bounds.removesuffix(",").split(",")))}
        span, count = bounds.split("/")
        low, high = span.split("..")
        return name, {"low": float(low), "high": float(high), "count": int(count)}
    except ValueError:
        raise UsageError(
            f"Write --bin as temperature=15..25/10, or with edges as 'price=0.2,0.3' or "
            f"'price=0.2,'; not {text!r}."
        ) from None
