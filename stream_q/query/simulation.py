"""`evaluate` for a model: its policy's simulated return, beside the log's real one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_q.core.arrays import Flags, Floats, Integers
from stream_q.core.labels import Label
from stream_q.methods import returns
from stream_q.methods.job import one_thread
from stream_q.methods.judgement import Interval
from stream_q.methods.model import judging
from stream_q.methods.model.experience import Experience
from stream_q.methods.model.judging import FOLDS, Course
from stream_q.methods.model.method import Model
from stream_q.methods.sample import Drawn
from stream_q.query import suspects
from stream_q.query.held_out import Evidence

_LEAST_ROWS, _LEAST_EPISODES = 300, 10
_STRETCH, _LONGEST = 300, 1000  # steps of a rollout where no episode ends, and anywhere
_BLOCK = 50
_TELLING, _SIGMAS = 0.05, 5.0  # the share of a surprise that a suspect must explain, and how surely
_TOO_FEW = (
    f"A model needs {_LEAST_ROWS} transitions and {_LEAST_EPISODES} whole episodes, in their "
    "order, to be scored on."
)


class Simulated(NamedTuple):
    policy: Interval
    logged: Interval
    support: float
    doubt: str | None  # why no verdict can be given


def simulated(
    model: Model, evidence: Evidence, states: Sequence[Label], *, is_own: bool
) -> Simulated | str:
    """Or why it cannot be."""
    settings, episodes = model.settings, evidence.episodes
    drawn = Drawn(evidence.batch, episodes.previous < 0, np.ones(evidence.size))
    whole = model.fields.experience(drawn, states, settings)
    is_sound = model.fields.sound(whole)
    course, logged = _course(evidence, settings.gamma)
    if not model.solution or is_sound.sum() < _LEAST_ROWS or len(logged) < _LEAST_EPISODES:
        return _TOO_FEW
    blocks = (
        episodes.numbers if episodes.numbers.max() >= 30 else np.arange(evidence.size) // _BLOCK
    )
    course = course._replace(starts=course.starts[is_sound])
    experience, gamma = whole.only(is_sound), settings.gamma if is_own else None
    with one_thread():
        judged = judging.judged(model.solution, experience, blocks[is_sound] % FOLDS, course, gamma)
    steps = float(np.sum(course.gamma ** np.arange(course.steps)))
    least, most = judging.possible(experience, course.gamma, steps)
    policy = judged.interval
    if doubt := _hidden(evidence, model, whole, is_sound, judged.surprises):
        policy = Interval(policy.value, least, most)
    per = 1.0 if evidence.ends else steps
    error = (1.645 + 2 / len(logged)) * logged.std(ddof=1) / len(logged) ** 0.5
    real = Interval(logged.mean(), logged.mean() - error, logged.mean() + error)
    scaled = Interval(*(np.clip(policy, least, most) / per).tolist())
    return Simulated(scaled, Interval(*map(float, real)), judged.support, doubt)


def _course(evidence: Evidence, gamma: float) -> tuple[Course, Floats]:
    """Also returns what the log earned in each such run."""
    records, episodes = evidence.records, evidence.episodes
    if not evidence.ends:
        parts = np.array_split(records["reward"], min(2 * _LEAST_EPISODES, evidence.size))
        return Course(np.ones(evidence.size, bool), 1.0, _STRETCH), np.array(
            [p.mean() for p in parts]
        )
    steps = min(returns.time_limit(records, episodes) or _LONGEST, _LONGEST)
    weights = (episodes.steps < steps) * gamma ** episodes.steps.astype(float)
    earned = np.bincount(episodes.numbers, weights * records["reward"])
    finished = episodes.numbers[(records["end"] != 0) & episodes.are_in_order(records)]
    starts = (episodes.previous < 0) & np.isin(episodes.numbers, finished)
    return Course(starts, gamma, steps), earned[finished].astype(float)


def _hidden(
    evidence: Evidence, model: Model, whole: Experience, is_sound: Flags, surprises: Floats
) -> str | None:
    """Whether something besides the reading predicts what the model cannot."""
    if not surprises.size:
        return None
    actions = whole.actions[is_sound]
    for suspect in suspects.of_sources(evidence, model.settings):
        groups = np.unique(suspect.groups[is_sound] * whole.width + actions, return_inverse=True)[1]
        if _is_telling(surprises, _group_means(groups, surprises), groups.max() + 1):
            return suspect.complaint
    previous = (np.cumsum(is_sound) - 1)[evidence.episodes.previous[is_sound]]
    follows = ((evidence.episodes.previous >= 0) & is_sound[evidence.episodes.previous])[is_sound]
    past = np.column_stack((surprises, np.eye(whole.width)[actions]))[previous[follows]]
    own = surprises[follows]
    if len(own) > _LEAST_ROWS and _is_telling(
        own, past @ np.linalg.lstsq(past, own)[0], past.shape[1]
    ):
        return (
            "The reading hides something that matters, or is noisy: the previous step predicts "
            f"the outcome. {suspects.remedy(model.settings)}"
        )
    return None


def _group_means(groups: Integers, values: Floats) -> Floats:
    sums = np.column_stack([np.bincount(groups, each) for each in values.T])
    means: Floats = (sums / np.bincount(groups)[:, None])[groups]
    return means


def _is_telling(values: Floats, fitted: Floats, parameters: int) -> bool:
    chance = (parameters + _SIGMAS * (2 * parameters) ** 0.5) / len(values)
    return bool((fitted.var(axis=0) > (chance + _TELLING) * values.var(axis=0) + 1e-300).any())
