"""An actor for Gymnasium environments. Continuous actions get a few levels."""

import asyncio
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from stream_q.advice import require_extra
from stream_q.client import Client
from stream_q.core import limits
from stream_q.core.errors import UsageError
from stream_q.core.grid import Grid
from stream_q.core.labels import Label
from stream_q.core.policy import epsilon_greedy
from stream_q.simulator.run import Course, OnEpisode, Score, finish, introduce, learners_choice

_MOST_STEPS = 1000  # for an environment with no time limit of its own
_USUAL_LEVELS, _MOST_LEVERS = 3, 3
_PATIENCE = 60  # seconds for a model to catch up, which it never does beside a busy actor
_MOVES = {"FrozenLakeEnv": "LDRU", "CliffWalkingEnv": "URDL"}


class Environment:
    """A Gymnasium environment whose actions are numbered from 0."""

    def __init__(self, name: str, arguments: dict[str, Any]) -> None:
        require_extra("gym", "gymnasium")
        import gymnasium
        from gymnasium import spaces

        try:
            env = gymnasium.make(name, **arguments)
        except (gymnasium.error.Error, TypeError, KeyError, ImportError) as error:
            raise UsageError(f"Gymnasium cannot make {name!r}: {error}") from None
        if not (env.spec and env.spec.max_episode_steps):
            env = gymnasium.wrappers.TimeLimit(env, _MOST_STEPS)
        self.name, self._env, self._moves = name, env, list[Any]()
        if isinstance(space := env.action_space, spaces.Discrete):
            self._moves = list(range(space.start, space.start + space.n))
        elif (
            isinstance(space, spaces.Box) and space.is_bounded() and space.low.size <= _MOST_LEVERS
        ):
            self.use_levels(_USUAL_LEVELS**space.low.size)
        else:
            raise UsageError(
                f"{name} has compound or unbounded actions, or too many. Choose another."
            )
        observed = env.observation_space
        self.states = (
            int(observed.n + observed.start) if isinstance(observed, spaces.Discrete) else None
        )
        self._space, parts = observed, list(_leaves(observed, name))
        self.continuous = any(np.issubdtype(part.dtype, np.floating) for part in parts)
        if (size := sum(math.prod(part.shape or ()) for part in parts)) > limits.LABEL_ITEMS:
            raise UsageError(
                f"An observation of {name} has {size:,} numbers, and a state at most "
                f"{limits.LABEL_ITEMS}. Choose an environment with smaller ones."
            )

    @property
    def actions(self) -> int:
        return len(self._moves)

    def use_levels(self, actions: int) -> None:
        """Give each continuous action the same number of even levels, if those make so many."""
        space: Any = self._env.action_space
        if not hasattr(space, "low") or (levels := round(actions ** (1 / space.low.size))) < 2:
            return
        low, high = space.low.ravel(), space.high.ravel()
        axes: list[Any] = list(np.linspace(low, high, levels).T)
        if not np.issubdtype(space.dtype, np.floating):
            every = [range(int(a), int(b) + 1) for a, b in zip(low, high, strict=True)]
            has_room_for_all = math.prod(map(len, every)) <= actions
            axes = every if has_room_for_all else [np.unique(axis.round()) for axis in axes]
        self._moves = [np.reshape(each, space.shape).astype(space.dtype) for each in product(*axes)]

    def _state(self, observation: Any) -> Any:
        """One number or text as it is; anything else as a flat list, a Dict in its own order."""
        items = list(_items(self._space, observation))
        return items[0] if np.isscalar(observation) else items

    def grid(self) -> Grid | None:
        """The layout of the two standard environments that are grids."""
        inner: Any = self._env.unwrapped
        if not (moves := _MOVES.get(type(inner).__name__)):
            return None
        if hasattr(inner, "desc"):
            rows = [b"".join(row).decode().replace("F", ".") for row in inner.desc]
        else:
            rows = ["." * 12] * 3 + [f"S{'H' * 10}G"]
        return Grid(tuple(rows), moves)

    def reset(self, seed: int | None) -> tuple[Any, list[int] | None]:
        state, info = self._env.reset(seed=seed)
        return self._state(state), _legal(info)

    def step(self, action: int) -> tuple[Any, list[int] | None, float, bool, bool]:
        state, reward, done, truncated, info = self._env.step(self._moves[action])
        return self._state(state), _legal(info), float(reward), bool(done), bool(truncated)


def _children(space: Any) -> dict[Any, Any] | None:
    inner = getattr(space, "spaces", None)
    if inner is None or type(space).__name__ == "OneOf":
        return None
    return dict(inner if isinstance(inner, Mapping) else enumerate(inner))


def _leaves(space: Any, name: str) -> Iterator[Any]:
    if children := _children(space):
        for child in children.values():
            yield from _leaves(child, name)
    elif space.dtype is None or type(space).__name__ == "OneOf":
        raise UsageError(
            f"{name} observes a {type(space).__name__}, whose size varies. Choose another."
        )
    else:
        yield space


def _items(space: Any, observation: Any) -> Iterator[Any]:
    if children := _children(space):
        for key, child in children.items():
            yield from _items(child, observation[key])
    else:
        yield from np.ravel(observation).tolist()


def _legal(info: dict[str, Any]) -> list[int] | None:
    mask = info.get("action_mask")
    return None if mask is None else np.flatnonzero(mask).tolist() or None


def _named(actions: Sequence[Label], legal: list[int] | None) -> list[Label] | None:
    return None if legal is None else [actions[number] for number in legal]


async def simulate(
    env: Environment,
    client: Client,
    course: Course,
    on_episode: OnEpisode = None,
    *,
    trials: int | None,
) -> dict[str, Any]:
    """Play the episodes, then score the greedy policy over `trials` that teach it nothing."""
    env.use_levels(len((await client.settings()).actions))
    settings = await introduce(client, env.actions, env.states, env.grid())
    if env.continuous and not (settings.bins or settings.interpolates):
        raise UsageError(
            f"{env.name} has continuous observations. Serve a table with --method model, or "
            "with bins."
        )
    actions, every = settings.actions, range(env.actions)
    rng, score = np.random.default_rng(course.seed), Score(course, settings, on_episode)
    while not score.is_over:
        state, legal = env.reset(None if score.episodes else course.seed)
        done = cut = False
        while not (done or cut):
            if course.learner_chooses(settings):
                action = await learners_choice(client, state, legal)
            else:
                q = (await client.row(state)).q
                action = epsilon_greedy(q, legal or every, course.epsilon, rng)
            following, legal, reward, done, cut = env.step(action)
            cut |= score.is_last_step
            await client.record(
                state,
                actions[action],
                reward,
                following,
                done,
                truncated=cut,
                next_actions=_named(actions, legal),
            )
            await score.step(reward)
            state = following
        score.end_episode()
    await finish(client)
    if settings.interpolates:
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                await client.caught_up()
    trials = trials or (100 if settings.interpolates else 1000)
    returns = [await _trial(client, env, actions) for _ in range(trials)]
    return score.summary() | {
        "env": env.name,
        "greedy_episodes": trials,
        "greedy_return": statistics.fmean(returns),
    }


async def _trial(client: Client, env: Environment, actions: Sequence[Label]) -> float:
    await asyncio.sleep(0)  # for the connection's keepalive
    state, legal = env.reset(None)
    total, done, cut = 0.0, False, False
    while not (done or cut):
        best = await client.act(state, _named(actions, legal))
        action = (legal or [0])[0] if best is None else actions.index(best)
        state, legal, reward, done, cut = env.step(action)
        total += reward
    return total
