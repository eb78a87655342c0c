"""Run some or all of the benchmarks, and print their figures as Markdown tables."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import (
    ahead,
    brokers,
    calls,
    endurance,
    experience,
    files,
    fleet,
    house,
    interfaces,
    judgement,
    latency,
    planning,
    readings,
    release,
    scale,
    storage,
    throughput,
)
from benchmarks.harness import Bench

SECTIONS: dict[str, Callable[[Bench], None]] = {
    "drain": throughput.drain,
    "bound": throughput.bound,
    "batches": throughput.batches,
    "forms": throughput.forms,
    "replay": throughput.replay,
    "latency": latency.round_trips,
    "devices": latency.devices,
    "length": scale.length,
    "width": scale.width,
    "queries": scale.queries,
    "commands": interfaces.command_line,
    "mqtt": interfaces.mqtt,
    "python": interfaces.python,
    "http": interfaces.http,
    "calls": calls.python_calls,
    "memory": scale.memory,
    "files": files.forms,
    "pandas": files.beside_pandas,
    "storage": storage.costs,
    "experience": experience.eight_tasks,
    "logs": judgement.logs,
    "evaluate": judgement.evaluation,
    "families": judgement.families,
    "drift": judgement.drift,
    "change": judgement.change,
    "planning": planning.costs,
    "model": readings.learning,
    "model-unseen": readings.unseen,
    "model-answers": readings.answers,
    "model-growth": readings.growth,
    "model-evaluate": readings.evaluation,
    "house": house.three_weeks,
    "plants": ahead.equipment,
    "battery": ahead.battery,
    "coarse": ahead.coarse,
    "rooms": ahead.rooms,
    "stock": endurance.stock,
    "gym": endurance.gym,
    "brokers": brokers.redelivery,
}
ON_REQUEST: dict[str, Callable[[Bench], None]] = {
    "faults": endurance.faults,
    "release": release.beside,
    "fleet": fleet.costs,
    "fleet-growth": fleet.growth,
    "fleet-faults": fleet.faults,
    "fleet-network": fleet.cut_network,
}
EVERY = SECTIONS | ON_REQUEST

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument(
    "sections", nargs="*", help=f"of {', '.join(EVERY)}; with none, all before faults"
)
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--charts", type=Path, help="draw the charts into this folder")
parser.add_argument("--rlberry", help="a Python that has rlberry-scool, to try its UCBVI too")
parser.add_argument("--mushroom", help="a Python that has MushroomRL, to measure it too")
parser.add_argument("--sb3", help="a Python that has Stable-Baselines3, to run its DQN too")
parser.add_argument("--year", type=Path, help="a CSV of hourly price, outside, load and solar")
arguments = parser.parse_args()
if unknown := set(arguments.sections) - set(EVERY):
    parser.error(f"no such section: {', '.join(unknown)}")
for name in arguments.sections or SECTIONS:
    print(f"\n## {name}\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        others = arguments.mushroom, arguments.rlberry, arguments.sb3, arguments.year
        EVERY[name](Bench(Path(folder), arguments.rounds, arguments.charts, *others))
