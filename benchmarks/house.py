"""Three weeks of a simulated house over Mosquitto, beside its old thermostat."""

import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

from benchmarks.harness import Bench, launcher
from examples.house import live, write_history
from stream_q.simulator.house import DAY, START, TICK, House, under_thermostat
from tests.support.processes import ROOT, TUNED, Mosquitto, Process, run
from tests.support.wire import send

DAYS, SEEDS, HISTORY_DAYS = 21, 5, 30
STARTS = ("cold", "warm")


class _Billed(House):
    first_day = 0.0  # its cost

    def advance(self, seconds: int) -> None:
        super().advance(seconds)
        if self.time <= START + DAY:
            self.first_day = self.cost


def _controlled(start: str, seed: int) -> _Billed:
    with tempfile.TemporaryDirectory() as name, Mosquitto(folder := Path(name), TUNED) as broker:
        options = "--config", ROOT / "examples/house.toml", "--data", folder / "data"
        if start == "warm":
            past = House(SEEDS + seed, time=START - HISTORY_DAYS * DAY)
            write_history(past, HISTORY_DAYS, folder / "history.csv")
            run("train", folder / "history.csv", *options)
        with Process(
            [*launcher(), "serve", *options, "--broker", broker.url], folder / "log"
        ) as learner:
            learner.expect("ready")
            send(broker.port, [b"auto"], "stream-q/living/mode")
            learner.expect("now in mode auto")
            return live(_Billed(seed), DAYS, broker.port)


def _by_hand(seed: int) -> _Billed:
    """It heats the walls at night, and lets them cool by day."""
    house = _Billed(seed)
    for _ in range(DAYS * DAY // TICK):
        house.switch(
            "ON"
            if house.reading <= 20.2 or (house.price < 0.25 and house.reading < 21.7)
            else "OFF"
        )
        house.advance(TICK)
    return house


def three_weeks(bench: Bench) -> None:
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(_controlled, *zip(*product(STARTS, range(SEEDS)), strict=True)))
    runs = {start: found[i * SEEDS : (i + 1) * SEEDS] for i, start in enumerate(STARTS)}
    runs["a rule written by hand"] = list(map(_by_hand, range(SEEDS)))
    old = [under_thermostat(House(seed), DAYS).cost for seed in range(SEEDS)]
    old_first = sum(under_thermostat(House(seed), 1).cost for seed in range(SEEDS))
    print("| | Cheaper, by seed | Mean | On the first day | Least time in the band |")
    print("|---|---|---|---|---|")
    for name, houses in runs.items():
        saved = [1 - house.cost / cost for house, cost in zip(houses, old, strict=True)]
        band = min(house.share_in_band for house in houses)
        each = ", ".join(f"{share:.1%}" for share in saved)
        first = 1 - sum(house.first_day for house in houses) / old_first
        print(f"| {name} | {each} | {statistics.fmean(saved):.1%} | {first:.1%} | {band:.1%} |")
