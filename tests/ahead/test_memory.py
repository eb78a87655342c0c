"""The filters that stand for what no sensor shows."""

import numpy as np
import pytest

from stream_q.ahead.form import Colour
from stream_q.ahead.memory import LAG, SLOW, Averages, Shortfall, accumulated
from stream_q.core.kinds import DAY, HOUR


def test_an_impulse_decays_geometrically():
    impulses = np.zeros((40, 2))
    impulses[0] = 1
    kept = np.array([0.5, 0.9])
    assert accumulated(impulses, kept) == pytest.approx(kept ** np.arange(40)[:, None], abs=1e-6)


def test_an_average_answers_a_step_as_its_time_constant_says():
    memory = Averages(slow=10 * HOUR, lag=2 * HOUR)
    is_after_step = np.arange(49) >= DAY / HOUR
    readings = 20.0 + is_after_step
    drive = 1.0 * is_after_step[:-1]

    hidden = memory.along(readings, drive, HOUR)[24:]

    hours = np.arange(25)
    assert hidden[:, SLOW] == pytest.approx(21 - np.exp(-hours / 10))
    assert hidden[:, LAG] == pytest.approx(1 - np.exp(-hours / 2), abs=1e-6)
    state = np.array([[21.0, *hidden[0]]])
    assert memory.after(state, np.zeros(1), np.ones(1), 5 * HOUR)[0] == pytest.approx(hidden[5])


def test_unseen_use_adds_up_and_is_made_up_before_the_reading_rises():
    memory = Shortfall(use=0.25, gain=0.01)
    readings = np.array([50, 50, 50, 50, 50, 50, 51.0])
    drive = np.array([0, 0, 0, 0, 1, 1.0])

    hidden = memory.along(readings, drive, every=100)

    assert hidden[:, SLOW].tolist() == [0, 25, 50, 75, 100, 25, 0]
    assert memory.shown(np.array([[50.0, 25, 0]]), np.ones(1), 100).tolist() == [0.75]


def test_whitening_recovers_the_innovations_of_arma_noise():
    autoregressive = 0.6
    moving_average = 0.75
    innovations = np.random.default_rng(0).normal(size=200)
    noise = innovations.copy()
    for step in range(1, 200):
        noise[step] += autoregressive * noise[step - 1] - moving_average * innovations[step - 1]

    whitened = Colour(rounding=moving_average, spell=autoregressive).whitened(noise[:, None])

    assert whitened[:, 0] == pytest.approx(innovations, abs=1e-5)
