"""The grid world's epsilon-greedy actor. It learns nothing itself: it reads the live table."""

from typing import Any

import numpy as np

from stream_q.client import Client
from stream_q.core.grid import Cell, Grid
from stream_q.simulator.gridworld import MOST_STEPS, GridWorld
from stream_q.simulator.run import Course, OnEpisode, Score, finish, introduce, learners_choice


async def simulate(
    world: GridWorld, client: Client, course: Course, on_episode: OnEpisode = None
) -> dict[str, Any]:
    """Play the episodes, and report the last 100 and the greedy path."""
    grid = world.grid
    settings = await introduce(client, 4, grid.height * grid.width, grid)
    actions = settings.actions
    rng, score = np.random.default_rng(course.seed), Score(course, settings, on_episode)
    while not score.is_over:
        cell, done = world.start, False
        while not (done or score.is_over) and score.steps < MOST_STEPS:
            state = grid.state(cell)
            if course.learner_chooses(settings):
                action = await learners_choice(client, state, None)
            elif rng.random() < course.epsilon:
                action = int(rng.integers(4))
            else:
                q = (await client.row(state)).q
                action = q.index(max(q))
            cell, reward, done = world.step(cell, action, rng)
            cut = score.steps + 1 == MOST_STEPS or score.is_last_step
            await client.record(
                state, actions[action], reward, grid.state(cell), done, truncated=cut
            )
            await score.step(reward)
        score.end_episode()
    await finish(client)
    policy = await _policy(client, grid)
    path = grid.path(policy.get)
    return score.summary() | {
        "path": path,
        "goal_reached": grid.kind(path[-1]) == "G",
        "picture": grid.picture(policy.get),
    }


async def _policy(client: Client, grid: Grid) -> dict[Cell, int]:
    actions = (await client.settings()).actions
    cells = [divmod(state, grid.width) for state in range(grid.height * grid.width)]
    best = {cell: await client.act(grid.state(cell)) for cell in cells}
    return {cell: actions.index(action) for cell, action in best.items() if action is not None}
