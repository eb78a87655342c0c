"""What all actors share: the course of a run, and its score."""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stream_q.advice import see_rejects
from stream_q.client import Client
from stream_q.core.errors import StreamQError, UsageError
from stream_q.core.grid import Grid
from stream_q.core.labels import listing
from stream_q.core.settings import Settings

OnEpisode = Callable[[int, int], None] | None  # gets how many have ended, and of how many


@dataclass(frozen=True)
class Course:
    episodes: int | None = None
    epsilon: float = 0.2
    seed: int = 0
    pace: float | None = None  # steps per second
    chooser: str | None = None  # who picks the actions: the actor, or the learner
    watched: bool = False
    transitions: int | None = None

    def __post_init__(self) -> None:
        if (self.episodes is not None and self.episodes < 1) or self.seed < 0:
            raise UsageError("--episodes must be at least 1, and --seed at least 0.")
        if not 0 <= self.epsilon <= 1:
            raise UsageError(f"--epsilon is a probability from 0 to 1, not {self.epsilon}.")
        if self.pace is not None and not self.pace > 0:
            raise UsageError(f"--pace is in steps per second and above 0, not {self.pace}.")
        if self.chooser not in (None, "actor", "learner"):
            raise UsageError(f"--chooser is actor or learner, not {self.chooser!r}.")

    def pace_after(self, transitions: int) -> float | None:
        """For someone who watches, the first steps are slow, as they are where the policy forms."""
        return self.pace or (15 + transitions / 25 if self.watched else None)

    def learner_chooses(self, settings: Settings) -> bool:
        """Unless told, it does for a plan, since only it knows what is worth exploring."""
        return self.chooser == "learner" if self.chooser else settings.plans

    def length_for(self, settings: Settings) -> tuple[float, float]:
        """The most episodes, and the most transitions."""
        if self.episodes or self.transitions:
            return self.episodes or math.inf, self.transitions or math.inf
        if settings.interpolates:
            return math.inf, 5000
        return 300 if settings.plans else 3000, math.inf


class Score:
    """Counts steps and episodes, and holds the run to its pace."""

    def __init__(self, course: Course, settings: Settings, on_episode: OnEpisode) -> None:
        self._most_episodes, self._most_transitions = course.length_for(settings)
        self._course, self._on_episode = course, on_episode
        self._recent: deque[tuple[float, int]] = deque(maxlen=100)
        self.episodes = self._transitions = self.steps = 0
        self._reward = self._due = 0.0

    @property
    def is_last_step(self) -> bool:
        return self._transitions + 1 >= self._most_transitions

    @property
    def is_over(self) -> bool:
        return self.episodes >= self._most_episodes or self._transitions >= self._most_transitions

    async def step(self, reward: float) -> None:
        self._transitions += 1
        self.steps += 1
        self._reward += reward
        if pace := self._course.pace_after(self._transitions):
            now = asyncio.get_running_loop().time()
            self._due = max(self._due, now - 0.1) + 1 / pace
            if self._due - now > 0.01:  # or each step would be a message and a commit of its own
                await asyncio.sleep(self._due - now)

    def end_episode(self) -> None:
        self._recent.append((self._reward, self.steps))
        self.episodes += 1
        self._reward, self.steps = 0.0, 0
        if self._on_episode:
            done = max(
                self.episodes / self._most_episodes, self._transitions / self._most_transitions
            )
            self._on_episode(self.episodes, round(self.episodes / done))

    def summary(self) -> dict[str, Any]:
        rewards, steps = zip(*self._recent, strict=True)
        return {
            "episodes": self.episodes,
            "transitions": self._transitions,
            "avg_reward": round(math.fsum(rewards) / len(rewards), 3),
            "avg_steps": round(sum(steps) / len(steps), 1),
        }


async def introduce(
    client: Client, actions: int, states: int | None, grid: Grid | None
) -> Settings:
    """Tell the learner a world's layout and return its settings, if its table fits that world."""
    settings = await client.settings()
    if len(settings.actions) != actions:
        raise StreamQError(
            f"This world has {actions} actions, but the learner's table has "
            f"{listing(settings.actions)}. Serve a new table with --actions {actions}."
        )
    if states and settings.states and settings.states < states:
        raise StreamQError(
            f"This world has {states} states, but the learner's table declares {settings.states}. "
            f"Serve a new table with --states {states}."
        )
    # Holes and walls may move, but then a state and an action still mean the same.
    known = settings.grid
    if grid and known and known.start and (known.width, known.moves) != (grid.width, grid.moves):
        raise StreamQError(
            f"Table {client.table!r} has learned another world, in which states and actions mean "
            "something else. Use another --table."
        )
    if grid:
        client.describe_grid(str(grid))
    return settings


async def finish(client: Client) -> None:
    await client.flush()
    if client.rejected:
        raise StreamQError(
            f"The learner rejected {client.rejected:,} transitions. {see_rejects(client.table)}"
        )


async def learners_choice(client: Client, state: object, legal: list[int] | None) -> int:
    """Actions by their numbers. If the learner has no answer, the first that is legal."""
    settings = await client.settings()
    chosen = await client.choose(state, legal and [settings.actions[number] for number in legal])
    return (legal or [0])[0] if chosen is None else settings.action_numbers[chosen]
