"""`demo --house`: the simulated house, and the config that runs it, under topics of their own."""

import asyncio
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stream_q.client import Broker
from stream_q.client.plant import plant_line
from stream_q.simulator import house as houses
from stream_q.simulator.house import DAY, TICK, House

TABLE = "living"


def settings(root: str) -> dict[str, Any]:
    text = Path(__file__).with_name("house.toml").read_text()
    table: dict[str, Any] = tomllib.loads(text)["tables"][TABLE]
    for each in table["inputs"].values():
        each["topic"] = f"{root}/{each['topic']}"
    for key in ("output", "confirm", "clock"):
        table["control"][key] = f"{root}/{table['control'][key]}"
    table["control"]["mode"] = "auto"
    return table


async def simulate(
    broker: Broker,
    root: str,
    days: int,
    seed: int,
    pace: float | None,
    on_day: Callable[[int, House, House], None],
) -> dict[str, Any]:
    """`on_day` also gets the same house under its old thermostat. `pace` is in ticks a second."""
    house, old = House(seed), House(seed)
    confirmed: list[houses.Message] = []
    async with plant_line(broker, f"{root}/{houses.COMMAND}", f"{root}/{TABLE}/decision") as line:
        for day in range(1, days + 1):
            for _ in range(DAY // TICK):
                messages = [*confirmed, *house.messages(), (houses.CLOCK, str(house.time))]
                commands = await line.tick((f"{root}/{topic}", text) for topic, text in messages)
                confirmed = list(map(house.switch, commands))
                house.advance(TICK)
                await asyncio.sleep(1 / pace if pace else 0)
            on_day(day, house, houses.under_thermostat(old, 1))
    return {
        "cost": house.cost,
        "thermostat_cost": old.cost,
        "in_band": house.share_in_band,
        "text": houses.comparison(house, old),
    }
