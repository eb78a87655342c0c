"""Controllers that plan ahead, over Mosquitto, on the equipment of `plants`."""

import csv
import json
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from benchmarks.harness import Bench, launcher
from benchmarks.plants import (
    DAY,
    TICK,
    Battery,
    HeatPump,
    LightRoom,
    Plant,
    SlowFloor,
    SmallBattery,
    SmallTank,
    StoneRoom,
    Tank,
    hindsight,
    run_by,
)
from stream_q import query
from stream_q.core.rooms import expanded
from stream_q.files.dialect import Dialect
from stream_q.files.logs_in import open_log
from stream_q.jobs.carry_over import import_history
from tests.support.processes import TUNED, Mosquitto, Process, run, run_json
from tests.support.wire import Peer

DAYS, SEEDS, TRIAL_SEEDS, ROOMS = 21, 5, 2, 200
KINDS = (LightRoom, SlowFloor, HeatPump, Tank, StoneRoom, SmallTank)
SEASONS = {"January": 10, "April": 100, "July": 190, "October": 280}


class Run(NamedTuple):
    plant: Plant
    said: dict[str, Any]  # by `status`, or by `evaluate` after a trial
    seconds: float


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {_toml(each)}' for key, each in value.items()) + "}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def _options(folder: Path, tables: dict[str, Any]) -> tuple[Any, ...]:
    (folder / "plant.toml").write_text(f"tables = {_toml(tables)}")
    return "--config", folder / "plant.toml", "--data", folder / "data"


@contextmanager
def _served(folder: Path, tables: dict[str, Any]) -> Iterator[int]:
    with Mosquitto(folder, TUNED) as broker:
        command = [*launcher(), "serve", *_options(folder, tables), "--broker", broker.url]
        with Process(command, folder / "log") as learner:
            learner.expect("ready")
            yield broker.port
            learner.stop()


def _controlled(plant: Plant, days: int = DAYS, mode: str = "auto") -> Run:
    table, names = plant.config(), list(map(str, plant.actions))
    table["control"]["mode"] = mode
    with tempfile.TemporaryDirectory() as name:
        with (
            _served(folder := Path(name), {"plant": table}) as port,
            Peer(port, "plant/command", "stream-q/plant/decision") as listener,
            Peer(port) as speaker,
        ):
            began = time.perf_counter()
            for _ in range(days * DAY // TICK):
                for message in plant.messages():
                    speaker.client.publish(*message)
                while (answer := listener.heard.get(timeout=60)).topic == "plant/command":
                    plant.action = names.index(answer.payload.decode())
                plant.advance()
            seconds = time.perf_counter() - began
        ask = query.evaluate if mode == "trial" else query.status
        return Run(plant, dict(ask(folder / "data", "plant")), seconds)


def _write_history(plant: Plant, days: float, path: Path, shift: float = 0.0) -> None:
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["time", *plant.sensors, "price", "command"])
        for _ in range(round(days * DAY / TICK)):
            sensed = plant.time + shift, *plant.sensors.values(), plant.price(plant.time)
            rows.writerow([*sensed, plant.actions[run_by(plant, "by_baseline", TICK / DAY).action]])


def _from_history(plant: Plant) -> dict[str, Any] | None:
    with tempfile.TemporaryDirectory() as name:
        _write_history(plant, DAYS, history := Path(name) / "history.csv")
        run("train", history, *(options := _options(Path(name), {"plant": plant.config()})))
        ahead = run_json("evaluate", *options)["ahead"]
        return ahead and dict(ahead["savings"])


def _each(job: Callable[[Plant], Any], plants: list[Plant]) -> list[Any]:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(job, plants))


def _under(rule: str, plants: list[Plant], days: int = DAYS) -> list[Plant]:
    return [run_by(deepcopy(plant), rule, days) for plant in plants]


def _best(plant: Plant) -> float:
    ended = run_by(deepcopy(plant), "by_baseline", DAYS)
    return hindsight(plant, DAYS, float(plant.store(ended.state)[0]))


def _saved(plant: Plant, usual: Plant, days: float = DAYS) -> float:
    """In the last so many days."""
    ticks = round(days * DAY / TICK)
    return sum(usual.costs[-ticks:]) - sum(plant.costs[-ticks:])


def _share(plant: Plant, usual: Plant) -> float:
    return (usual.cost - plant.cost) / abs(usual.cost)


def _holds(said: dict[str, Any] | None, plant: Plant, usual: Plant) -> bool | None:
    return said and said["low"] <= _saved(plant, usual, said["days"]) <= said["high"]


def equipment(bench: Bench) -> None:
    print(
        "| | Cheaper, by seed | Mean | By hand | With hindsight "
        "| Least time in the band, and the baseline's "
        "| `status` held the truth | A history did | A trial did | Seconds |"
        "\n|---|---|---|---|---|---|---|---|---|---|"
    )
    for kind in KINDS:
        plants = [kind(seed, bench.year) for seed in range(SEEDS)]
        runs, usual = _each(_controlled, plants), _under("by_baseline", plants)
        planned = [each.plant for each in runs]
        shares = list(map(_share, planned, usual))
        by_hand = fmean(map(_share, _under("by_hand", plants), usual))
        best = fmean(1 - c / u.cost for c, u in zip(_each(_best, plants), usual, strict=True))
        running = [each.said["control"]["savings"] for each in runs]
        trials = _each(partial(_controlled, mode="trial"), plants[-TRIAL_SEEDS:])
        held = (
            list(map(_holds, running, planned, usual)),
            list(map(_holds, _each(_from_history, plants), planned, usual)),
            [
                trial["low"] <= _saved(plant, old, DAYS - 1) / (DAYS - 1) <= trial["high"]
                for each, plant, old in zip(trials[::-1], planned[::-1], usual[::-1], strict=False)
                for trial in [each.said["trial"]]
            ],
        )
        print(
            f"| {kind.__name__} | {', '.join(f'{each:.1%}' for each in shares)} "
            f"| {fmean(shares):.1%} | {by_hand:.1%} | {best:.1%} "
            f"| {min(each.share_in_band for each in planned):.2%}, "
            f"{min(each.share_in_band for each in usual):.2%} "
            + "".join(f"| {each.count(True)} of {len(each) - each.count(None)} " for each in held)
            + f"| {fmean(each.seconds for each in runs):.0f} |",
            flush=True,
        )


def battery(bench: Bench) -> None:
    print(f"| Cheaper, and by hand | {' | '.join(SEASONS)} |\n|---|{'---|' * len(SEASONS)}")
    for kind, spread in product((Battery, SmallBattery), (1, 4)):
        plants: list[Plant] = [kind(0, bench.year, day, spread=spread) for day in SEASONS.values()]
        runs = _each(partial(_controlled, days=28), plants)
        found = zip(
            runs, _under("by_hand", plants, 28), _under("by_baseline", plants, 28), strict=True
        )
        cells = (f"{_share(r.plant, old):.1%}, {_share(hand, old):.1%}" for r, hand, old in found)
        print(
            f"| {kind.__name__}, the prices' swings times {spread} | {' | '.join(cells)} |",
            flush=True,
        )


def coarse(bench: Bench) -> None:
    print("| Sensor's step | Time in the band | Under the baseline | Cheaper |\n|---|---|---|---|")
    for step in (0.5, 1.0):
        plants = [kind(0, bench.year, step=step) for kind in (LightRoom, SlowFloor)]
        planned, usual = (
            [r.plant for r in _each(_controlled, plants)],
            _under("by_baseline", plants),
        )
        figures = (
            [each.share_in_band for each in planned],
            [each.share_in_band for each in usual],
            map(_share, planned, usual),
        )
        cells = (", ".join(f"{each:.1%}" for each in row) for row in figures)
        print(f"| {step:g} | {' | '.join(cells)} |", flush=True)


def rooms(bench: Bench) -> None:
    """By the wall clock, after a day of history, while their first plans are being made."""
    table, plant = LightRoom().config(), LightRoom(0, bench.year)
    table["control"] |= {"every": "1m", "output": "{room}/command"}
    table["inputs"]["bought"]["stale"] = "never"  # it reports less often than the steps
    del table["control"]["clock"]
    tables = {"{room}": table | {"room": [f"room{number}" for number in range(ROOMS)]}}
    history = bench.folder / "history.csv"
    _write_history(plant, 1.3, history, shift=round(time.time() - 1.4 * DAY - plant.time))
    for room, own in expanded(tables).items():
        with open_log(history, Dialect(), None) as log:
            import_history(bench.data, room, [log], own, skip_bad=False)
    with _served(bench.folder, tables) as port, Peer(port, "stream-q/+/decision") as peer:
        print("| Minute | The last room is commanded after, s | By |\n|---|---|---|")
        for minute in range(3):
            plant.state[0] = 21.0
            for topic, payload in plant.messages():
                peer.say(topic, payload.encode())
            due, by = (time.time() // 60 + 1) * 60, {}
            while len(by) < ROOMS:
                message = peer.heard.get(timeout=90)
                if (decision := json.loads(message.payload))["time"] >= due:
                    by[message.topic] = f"{decision['by']}" + (
                        " with a plan" * ("plan" in decision)
                    )
            print(
                f"| {minute + 1} | {time.time() - due:.2f} | {dict(Counter(by.values()))} |",
                flush=True,
            )
