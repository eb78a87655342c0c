"""The options that choose a world and an actor, and the report of their run."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from json import loads
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from stream_q.cli import output
from stream_q.cli.app import option
from stream_q.cli.output import counted, number
from stream_q.core.errors import UsageError

if TYPE_CHECKING:
    from stream_q.client import Client
    from stream_q.simulator.house import House

Play = Callable[["Client"], Coroutine[Any, Any, Any]]


@dataclass
class Actor:
    episodes: Annotated[
        int | None, option("How many to play.", panel="Actor", show_default="3000, or for plan 300")
    ] = None
    transitions: Annotated[
        int | None,
        option("Stop after so many.", panel="Actor", min=1, show_default="for model 5000"),
    ] = None
    chooser: Annotated[
        str | None,
        option(
            "Who picks the actions: actor or learner.",
            panel="Actor",
            show_default="learner, but for q-learning actor",
        ),
    ] = None
    epsilon: Annotated[float, option("The share of random actions.", panel="Actor")] = 0.2
    seed: Annotated[int, option("The same seed gives the same run.", panel="Actor")] = 0
    pace: Annotated[
        float | None, option("Steps per second.", panel="Actor", show_default="full speed")
    ] = None
    slip: Annotated[float, option("The chance that a move goes sideways.", panel="Actor")] = 0.0
    map: Annotated[
        Path | None, option("A text map: S start, G goal, H hole, # wall, . free.", panel="Actor")
    ] = None
    env: Annotated[
        str | None, option("A Gymnasium environment instead of the grid.", panel="Actor")
    ] = None
    env_arg: Annotated[
        list[str] | None,
        option("An argument for it: is_slippery=false.", panel="Actor", metavar="NAME=VALUE"),
    ] = None
    trials: Annotated[
        int | None,
        option(
            "Episodes that score its greedy policy.",
            panel="Actor",
            min=1,
            show_default="1000, or for model 100",
        ),
    ] = None

    def prepare(self, *, watched: bool = False) -> tuple[dict[str, Any], Play]:
        """The settings of a table that fits this world, and a function that plays the run."""
        from stream_q.simulator import actor, gridworld, gym
        from stream_q.simulator.run import Course

        course = Course(
            self.episodes,
            self.epsilon,
            self.seed,
            self.pace,
            self.chooser,
            watched,
            self.transitions,
        )
        if self.env and (self.map or self.slip):
            raise UsageError("--map and --slip are for the grid world. With --env, use --env-arg.")
        if self.env:
            env = gym.Environment(self.env, dict(map(_argument, self.env_arg or ())))
            settings: dict[str, Any] = {"actions": env.actions}
            settings |= {"method": "model", "gamma": 0.99} if env.continuous else {}
            simulate = partial(gym.simulate, env, trials=self.trials)
        else:
            grid = gridworld.read_map(self.map) if self.map else gridworld.DEFAULT
            settings = {"actions": 4, "states": grid.height * grid.width}
            simulate = partial(actor.simulate, gridworld.GridWorld(grid, self.slip))

        async def play(client: "Client") -> dict[str, Any]:
            with output.progress() as progress:
                return await simulate(client, course, partial(progress, "Episodes"))

        return settings, play


def _argument(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return name, value


def show_run(run: dict[str, Any]) -> None:
    last = counted(min(run["episodes"], 100), "episode")
    rows = [
        ("episodes", number(run["episodes"])),
        ("transitions", number(run["transitions"])),
        ("average reward", f"{run['avg_reward']:.3f} over the last {last}"),
        ("average steps", f"{run['avg_steps']:.1f}"),
    ]
    if "env" in run:
        trials = counted(run["greedy_episodes"], "episode")
        rows.append(("greedy return", f"{run['greedy_return']:.3f} over {trials}"))
    else:
        print("The learned policy, with its path from the start in brackets:\n")
        output.grid(run["picture"], run["path"])
        print()
        end = "to the goal" if run["goal_reached"] else "and no goal; try more --episodes"
        rows.append(("greedy path", f"{counted(len(run['path']) - 1, 'step')} {end}"))
    output.table(None, rows)


def show_day(day: int, house: "House", old: "House") -> None:
    if day == 1:
        print("day  cost so far  old thermostat  in the band")
    print(f"{day:3}  {house.cost:11.2f}  {old.cost:14.2f}  {house.share_in_band:11.1%}", flush=True)


def show_house(run: dict[str, Any]) -> None:
    print(f"\n{run['text']}\nexamples/house.toml is all that it took; see docs/equipment.md.")
