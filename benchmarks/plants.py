"""Equipment for controllers to run. None is linear, or built like the model that learns it.

A state has a row for each part and a column for each of many copies, which `hindsight` uses.
"""

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

HOUR, DAY, TICK = 3600, 86_400, 300
YEAR = 1_672_531_200
Array = np.typing.NDArray[np.float64]


@cache
def year(path: Path | None) -> dict[str, Array]:
    """Hourly prices, weather, load and sun: from a file, or else made up."""
    if path:
        table = np.genfromtxt(path, delimiter=",", names=True)
        return {name: table[name] for name in ("price", "outside", "load", "solar")}
    rng, hours = np.random.default_rng(0), np.arange(8760)
    day, season = 2 * np.pi * hours / 24, -np.cos(2 * np.pi * hours / 8760)
    spells = np.convolve(rng.normal(size=8760), np.ones(48) / 7, "same")
    return {
        "price": 0.1 + 0.03 * np.sin(2 * day - 2.6) + 0.03 * spells + rng.normal(0, 0.008, 8760),
        "outside": 11 + 8 * season - 3 * np.cos(day - 1) + 2.5 * spells[::-1],
        "load": rng.gamma(4, 0.25 - 0.12 * np.cos(day - 1)),
        "solar": np.maximum(-np.cos(day), 0) * (1.6 + season) * rng.uniform(0.4, 1, 365).repeat(24),
    }


@dataclass
class Plant:
    seed: int = 0
    data: Path | None = None
    first_day: int | None = None
    step: float = 0.1  # of its sensor
    time: float = field(init=False)
    costs: list[float] = field(default_factory=list)  # of each tick
    ticks_in_band: int = 0

    actions: tuple[Any, ...] = field(default=("OFF", "ON"), init=False)
    band, start, has_tariff = (20.0, 22.0), (21.0,), False
    baseline = "'ON' if x <= 20.5 else 'OFF' if x >= 21.5 else last_action"
    limits = (("x >= 21.7", "OFF"), ("x <= 20.2", "ON"))
    reward = "-delta(bought) * mean(price)"

    def __post_init__(self) -> None:
        days = (3, 33, 305, 335, 18)
        self.time = self.began = YEAR + DAY * (
            days[self.seed % 5] if self.first_day is None else self.first_day
        )
        self.state, self.action = np.array(self.start, float)[:, None], 0
        self.meters, self._year = np.array([100.0, 100.0]), year(self.data)
        self.luck = np.random.default_rng(self.seed).random(60 * DAY // TICK)

    def hourly(self, name: str, time: float) -> float:
        return float(self._year[name][int(time - YEAR) // HOUR % 8760])

    def price(self, time: float) -> float:
        if self.has_tariff:
            return 0.35 if 6 <= time % DAY / HOUR < 22 else 0.15
        return round(0.15 + self.hourly("price", time), 4)

    def rank(self, hours: int) -> float:
        """The share of the coming hours, as far as their prices are out, that are cheaper."""
        known = self.time - self.time % DAY + DAY * (2 if self.time % DAY >= 13 * HOUR else 1)
        times = np.arange(self.time, min(self.time + hours * HOUR, known), HOUR)
        return float(np.mean([self.price(each) < self.price(self.time) for each in times]))

    def physics(self, state: Array, action: Any, time: float) -> tuple[Array, Any, Any]:
        """After a tick: the state, and the kWh bought and sold."""
        raise NotImplementedError

    def by_hand(self) -> int:
        raise NotImplementedError

    def store(self, state: Array) -> Array:
        """A second figure of a state, beside its reading."""
        return state[-1]

    @property
    def reading(self) -> float:
        return round(self.step * round(float(self.state[0, 0]) / self.step), 2)

    def by_baseline(self) -> int:
        return 1 if self.reading <= 20.5 else 0 if self.reading >= 21.5 else self.action

    def limited(self, action: int) -> int:
        return 0 if self.reading >= 21.7 else 1 if self.reading <= 20.2 else action

    def advance(self) -> None:
        self.state, bought, sold = self.physics(self.state, np.array([self.action]), self.time)
        self.meters += (amounts := np.array([np.sum(bought), np.sum(sold)]))
        self.costs.append(amounts[0] * self.price(self.time) - 0.07 * amounts[1])
        self.time += TICK
        self.ticks_in_band += bool(self.band[0] <= self.state[0, 0] <= self.band[1])

    @property
    def cost(self) -> float:
        return sum(self.costs)

    @property
    def share_in_band(self) -> float:
        return self.ticks_in_band / len(self.costs)

    @property
    def sensors(self) -> dict[str, float]:
        found = {"x": self.reading, "outside": round(self.hourly("outside", self.time), 1)}
        return found | {"bought": round(self.meters[0], 3), "sold": round(self.meters[1], 3)}

    def messages(self) -> list[tuple[str, str]]:
        messages = [("plant/sensors", json.dumps(self.sensors))]
        if self.has_tariff:
            messages.append(("plant/price", str(self.price(self.time))))
        elif self.time % DAY in (0, 13 * HOUR):
            starts = self.time - self.time % DAY + HOUR * np.arange(48 if self.time % DAY else 24)
            rates = [{"start": start, "value": self.price(start)} for start in starts.tolist()]
            messages.append(
                ("plant/price", json.dumps({"today": rates[:24], "tomorrow": rates[24:]}))
            )
        return [*messages, ("plant/clock", str(self.time))]

    def config(self) -> dict[str, Any]:
        sensed = ["x", "bought", "sold" if "sold" in self.reward else "outside"]
        inputs: dict[str, Any] = {
            n: {"topic": "plant/sensors", "field": n, "stale": "1h", "entity": n} for n in sensed
        }
        listed = {"field": ["today", "tomorrow"], "forecast": True}
        inputs["price"] = {"topic": "plant/price", "entity": "price"} | (
            {} if self.has_tariff else listed
        )
        control = {
            "every": "10m",
            "output": "plant/command",
            "entity": "command",
            "affects": ["x"],
            "reward": self.reward,
            "baseline": self.baseline,
            "safe": self.actions[0],
            "rules": [{"when": when, "do": action} for when, action in self.limits],
            "mode": "auto",
            "clock": "plant/clock",
            "timezone": "UTC",
        }
        return {"actions": list(self.actions), "inputs": inputs, "control": control}

    def _tick(self, time: float) -> int:
        return int(time - self.began) // TICK

    def _gains(self, time: float) -> float:
        """Of the sun and of people, in W."""
        return 120 * self.hourly("solar", time) + 250 * (self.luck[self._tick(time) // 12] < 0.25)


class LightRoom(Plant):
    """A convector in a timber room, with draughts that grow with the cold."""

    start, has_tariff = (21.0, 30.0, 21.0), True

    def physics(self, state: Array, action: Any, time: float) -> tuple[Array, Any, Any]:
        air, heater, walls = state
        outside, gains = self.hourly("outside", time), self._gains(time)
        for _ in range(5):
            given = 22 * np.maximum(heater - air, 0) ** 1.3
            stored, lost = 350 * (air - walls), 17 * np.abs(air - outside) ** 0.35 * (air - outside)
            heater = heater + (2000 * action - given) * 60 / 2.5e4
            air, walls = (
                air + (given + gains - stored - lost) * 60 / 1.6e6,
                walls + stored * 60 / 4e6,
            )
        return np.array([air, heater, walls]), 2 * action / 12, 0

    def by_hand(self) -> int:
        return int(3.5 <= self.time % DAY / HOUR < 6)


class SlowFloor(Plant):
    """Cables at the bottom of a screed, which takes hours to warm the room."""

    start, has_tariff = (21.0, 23.0, 21.0, 24.0), True

    def physics(self, state: Array, action: Any, time: float) -> tuple[Array, Any, Any]:
        air, top, walls, core = state
        rising, given = 700 * (core - top), 330 * np.sign(top - air) * np.abs(top - air) ** 1.1
        stored, lost = 900 * (air - walls), 60 * (air - self.hourly("outside", time))
        flows = (
            given + self._gains(time) - stored - lost,
            rising - given,
            stored,
            2400 * action - rising,
        )
        return (
            state + TICK * np.array(flows) / np.array([[2e6], [3e6], [20e6], [4e6]]),
            2.4 * action / 12,
            0,
        )

    def by_hand(self) -> int:
        is_cheap = self.price(self.time + HOUR / 2) < 0.25 and self.price(self.time) < 0.25
        return int(self.reading < (21.5 if is_cheap else 20.35))

    def store(self, state: Array) -> Array:
        return (3 * state[1] + 20 * state[2] + 4 * state[3]) / 27


@dataclass
class HeatPump(Plant):
    """It modulates towards a setpoint, and is less efficient in the cold and at full power."""

    actions: tuple[Any, ...] = field(default=(20, 20.5, 21, 21.5, 22), init=False)
    start, baseline = (21.0, 1200.0, 21.0), "21"
    limits = (("x >= 21.9", 20), ("x <= 20.1", 21))

    def physics(self, state: Array, action: Any, time: float) -> tuple[Array, Any, Any]:
        air, given, walls = state
        outside = self.hourly("outside", time)
        heat = np.clip(1100 + 2600 * (20 + action / 2 - air), 0, 3600)
        stored, lost = 800 * (air - walls), 70 * (air - outside)
        air = air + (given + self._gains(time) - stored - lost) * TICK / 2e6
        efficiency = (3.4 + 0.08 * outside) * (1.08 - 0.16 * heat / 3600)
        return (
            np.array([air, given + (heat - given) / 4, walls + stored * TICK / 22e6]),
            heat / efficiency / 12_000,
            0,
        )

    def by_baseline(self) -> int:
        return 2

    def limited(self, action: int) -> int:
        return 0 if self.reading >= 21.9 else 2 if self.reading <= 20.1 else action

    def by_hand(self) -> int:
        return 3 if self.rank(12) < 0.2 else 1 if self.rank(12) < 0.5 else 0


class Tank(Plant):
    """300 litres in six layers, heated from below. The sensor is in the second from the top."""

    start, band = (58.0, 58.0, 56.0, 54.0, 50.0, 45.0), (0.0, 100.0)
    baseline = "'ON' if x <= 55 else 'OFF' if x >= 60 else last_action"
    limits = (("x >= 70", "OFF"), ("x <= 48", "ON"))
    _USE = np.array([0, 0, 0, 0, 0, 1, 6, 9, 4, 2, 1, 1, 2, 2, 1, 1, 1, 2, 4, 6, 6, 4, 2, 0]) / 55

    def physics(self, state: Array, action: Any, time: float) -> tuple[Array, Any, Any]:
        layers = state[[1, 0, 2, 3, 4, 5]]  # from the top
        luck, chance = self.luck[self._tick(time)], 9 * self._USE[int(time % DAY // HOUR)] / 12
        litres = (
            (luck < chance)
            * (4 + 36 * luck / (chance + 1e-9))
            * 30
            / np.maximum(layers[0] - 10, 30)
        )
        layers = layers + (np.vstack((layers[1:], 0 * layers[:1] + 10)) - layers) * litres / 50
        layers = layers - (layers - 18) * 0.3 * TICK / 209e3
        layers[-2] += 3000 * action * TICK / 209e3
        for _ in range(3):  # warm water rises
            for upper in range(4, -1, -1):
                mixed = np.maximum(layers[upper + 1] - layers[upper], 0) / 2
                layers[upper], layers[upper + 1] = layers[upper] + mixed, layers[upper + 1] - mixed
        return layers[[1, 0, 2, 3, 4, 5]], 3 * action / 12, 0

    def advance(self) -> None:
        super().advance()
        self.ticks_in_band -= bool(self.state[1, 0] < 40)

    def by_baseline(self) -> int:
        return 1 if self.reading <= 55 else 0 if self.reading >= 60 else self.action

    def limited(self, action: int) -> int:
        return 0 if self.reading >= 70 else 1 if self.reading <= 48 else action

    def by_hand(self) -> int:
        return int(self.rank(16) < 0.1 and self.reading < 62)

    def store(self, state: Array) -> Array:
        return state.mean(axis=0)


@dataclass
class Battery(Plant):
    """10 kWh beside solar panels. Left alone, it stores what the sun has over."""

    spread: float = 1.0  # by which the prices' swings are widened
    step: float = 1.0
    actions: tuple[Any, ...] = field(default=("normal", "hold", "charge"), init=False)
    start, band, baseline, limits = (30.0,), (0.0, 100.0), "'normal'", ()
    reward = "0.07 * delta(sold) - delta(bought) * mean(price)"

    def price(self, time: float) -> float:
        today = int(time - YEAR) // DAY * 24 % 8760
        mean = self._year["price"][today : today + 24].mean()
        return round(0.15 + float(mean + self.spread * (self.hourly("price", time) - mean)), 4)

    def physics(self, state: Array, action: Any, time: float) -> tuple[Array, Any, Any]:
        net = self.hourly("load", time) - self.hourly("solar", time)
        wanted = np.choose(action, (-net, max(-net, 0), 3.0)).clip(-3, 3) * np.where(
            state[0] > 90, 0.5, 1
        )
        charge = (state[0] + wanted * np.where(wanted > 0, 0.94, 1 / 0.94) * 10 / 12).clip(0, 100)
        grid = net / 12 + (charge - state[0]) / 10 / np.where(wanted > 0, 0.94, 1 / 0.94)
        return charge[None], np.maximum(grid, 0), np.maximum(-grid, 0)

    def by_baseline(self) -> int:
        return 0

    def limited(self, action: int) -> int:
        return action

    def by_hand(self) -> int:
        return 2 if self.rank(16) < 0.15 else 0


class StoneRoom(Plant):
    """A water radiator between thick walls, with a south window and real prices."""

    start = (21.0, 35.0, 20.8)

    def physics(self, state: Array, action: Any, time: float) -> tuple[Array, Any, Any]:
        air, water, walls = state
        given, stored = 16 * np.maximum(water - air, 0) ** 1.35, 1100 * (air - walls)
        outside, sun = self.hourly("outside", time), 200 * self.hourly("solar", time)
        flows = (
            given + self._gains(time) - stored - 35 * (air - outside),
            3500 * action * (water < 75) - given,
            stored + sun - 30 * (walls - outside),
        )
        moved = state + TICK * np.array(flows) / np.array([[2.5e6], [3e5], [30e6]])
        return moved, 3.5 * action * (water < 75) / 12, 0

    def by_hand(self) -> int:
        return int(self.rank(16) < 0.25 and self.reading < 21.5)


class SmallTank(Tank):
    """200 litres in ten layers, from spring to autumn. The sensor is halfway up."""

    start = (56.0,) * 10
    limits = (("x >= 68", "OFF"), ("x <= 42", "ON"))

    def __post_init__(self) -> None:
        self.first_day, self.step = (100, 140, 180, 220, 260)[self.seed % 5], 0.5
        super().__post_init__()

    def physics(self, state: Array, action: Any, time: float) -> tuple[Array, Any, Any]:
        order = [4, 1, 2, 3, 0, 5, 6, 7, 8, 9]  # from the top; its own inverse
        layers, luck = state[order], self.luck[self._tick(time)]
        chance = 12 * self._USE[int(time % DAY // HOUR) - 1] / 12
        litres = (luck < chance) * (2 + 18 * luck / (chance + 1e-9))
        layers = layers + (np.vstack((layers[1:], 0 * layers[:1] + 12)) - layers) * litres / 20
        layers = layers - (layers - 20) * 0.14 * TICK / 83.6e3
        layers[-1] += 2000 * action * TICK / 83.6e3
        for _ in range(4):
            for upper in range(8, -1, -1):
                mixed = np.maximum(layers[upper + 1] - layers[upper], 0) / 2
                layers[upper], layers[upper + 1] = layers[upper] + mixed, layers[upper + 1] - mixed
        return layers[order], 2 * action / 12, 0

    def limited(self, action: int) -> int:
        return 0 if self.reading >= 68 else 1 if self.reading <= 42 else action

    def by_hand(self) -> int:
        return int(self.rank(12) < 0.2 and self.reading < 62)


class SmallBattery(Battery):
    """6 kWh with a reserve and a standby loss, in a home that uses more and has less sun."""

    def physics(self, state: Array, action: Any, time: float) -> tuple[Array, Any, Any]:
        net = 1.3 * self.hourly("load", time) - 0.6 * self.hourly("solar", time)
        net += 1.5 * (self.luck[self._tick(time) // 3] < 0.08)
        wanted = np.choose(action, (-net, 0.0, 2.0)).clip(-2.5, 2)
        kept = np.where(wanted > 0, 0.96, 1 / 0.92)
        charge = (state[0] + wanted * kept * 100 / 6 / 12).clip(10, 100)
        grid = (net + 0.02) / 12 + (charge - state[0]) * 0.06 / kept
        return charge[None], np.maximum(grid, 0), np.maximum(-grid, 0)


def run_by(plant: Plant, rule: str, days: float) -> Plant:
    """As a controller would: the rule every ten minutes, and the limits at every reading."""
    for _ in range(round(days * DAY / TICK)):
        is_due = not len(plant.costs) % 2
        plant.action = plant.limited(getattr(plant, rule)() if is_due else plant.action)
        plant.advance()
    return plant


def hindsight(plant: Plant, days: float, ends_with: float) -> float:
    """The least cost within the band, knowing the future: a search that keeps the cheapest way to
    each of a few thousand states, and ends with as much in store.
    """
    states, costs, count = plant.state, np.zeros(1), len(plant.actions)
    low, high = (48, 70) if isinstance(plant, Tank) else plant.band
    for time in plant.time + 2 * TICK * np.arange(round(days * DAY / TICK / 2)):
        actions = np.tile(np.arange(count), len(costs))
        states, costs = states.repeat(count, axis=1), costs.repeat(count)
        for now in (time, time + TICK):
            states, bought, sold = plant.physics(states, actions, now)
            breach = np.maximum(low - states[0], 0) + np.maximum(states[0] - high, 0)
            costs = (
                costs + bought * plant.price(now) - 0.07 * sold + 0.05 * breach * 2 / (high - low)
            )
        is_near = breach <= breach.min() + 0.05 * (high - low)
        states, costs = states[:, is_near], costs[is_near]
        keys = np.round(states[0] / (high - low) * 24) * 1e4 + np.round(
            plant.store(states) / (high - low) * 100
        )
        order = np.lexsort((costs, keys))
        kept = order[np.append(True, np.diff(keys[order]) != 0)]
        states, costs = states[:, kept], costs[kept]
    return float(costs[plant.store(states) >= min(ends_with, plant.store(states).max())].min())
