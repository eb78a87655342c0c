"""A plant's model and its forecasts, on steps that follow a known equation."""

import numpy as np
import pytest

from stream_q.ahead import accuracy, fitting, outlook
from stream_q.ahead.past import Past
from stream_q.core import recorded
from stream_q.core.kinds import DAY, HOUR
from stream_q.methods.chain import finish
from tests.support.plant import planning, program_of

STEP = 600
STEPS_PER_DAY = 144
GAIN, LOSS = 0.3, 0.12  # degrees in a step
ENERGY = 0.5  # kWh in a step of ON


@pytest.fixture
def program(data):
    return program_of(planning(), data)


def price_at(times):
    return 0.15 + 0.01 * (times % DAY // HOUR)


def past_of(program, gains, noise=0.01):
    """Random actions within a band. `gains` has what ON adds in each step."""
    rng = np.random.default_rng(0)
    temps, actions = [21.0], []
    for gain in gains:
        wants_heat = temps[-1] < rng.uniform(20, 22)
        actions.append(float(wants_heat))
        temps.append(temps[-1] + gain * wants_heat - LOSS + rng.normal(0, noise))
    times = STEP * np.arange(len(temps), dtype=float)
    is_on = np.array([0, *actions])
    mean_prices = price_at(times - STEP)
    names = [each.field for each in program.settings.bins]
    columns = {
        "temp": temps,
        "price": price_at(times),
        "mean(price)": mean_prices,
        "energy": ENERGY * is_on.cumsum(),
        "delta(energy)": ENERGY * is_on,
        recorded.TIME: times,
        names[-2]: 1 - is_on,
        names[-1]: is_on,
    }
    rows = np.column_stack([columns[name] for name in names])
    rewards = -ENERGY * is_on * mean_prices
    return Past(names, np.stack((rows[:-1], rows[1:]), axis=1), rewards[1:])


def test_it_recovers_the_gain_the_loss_the_energy_and_the_noise(program):
    past = past_of(program, np.full(5 * STEPS_PER_DAY, GAIN))
    fit = finish(fitting.fitted(program, past))

    weights = fit.plant.through(outlook.as_it_was(program, past))[-1, 0]
    outcome = fit.plant.outcomes(fit.states, weights, 1)
    rises = outcome.states[..., 0] - fit.states[:, 0]
    assert rises.mean(axis=1) == pytest.approx([-LOSS, GAIN - LOSS], abs=0.005)
    assert outcome.flows.mean(axis=(1, 2)) == pytest.approx([0, ENERGY], abs=0.001)
    assert fit.plant.noise.mean() == pytest.approx(0.01 * 6**0.5, rel=0.2)  # of an hour


def test_its_error_over_three_hours_is_near_that_of_a_perfect_model(program):
    past = past_of(program, np.full(9 * STEPS_PER_DAY, GAIN))
    validation = finish(accuracy.validated(program, past))
    assert validation.failure is None
    of_noise_alone = 0.01 * 18**0.5
    assert 0.7 * of_noise_alone < validation.readings[0].error < 2 * of_noise_alone
    assert validation.reward.error < 0.001


def test_it_fails_its_check_when_the_plant_changes_on_the_unseen_days(program):
    gains = np.repeat([GAIN, GAIN, 3 * GAIN], 2 * STEPS_PER_DAY)
    validation = finish(accuracy.validated(program, past_of(program, gains)))
    assert validation.clearly_worse == ["temp"]


def test_a_daily_pattern_is_expected_again_and_a_surprise_fades_in_half_a_day(program):
    past = past_of(program, np.full(3 * STEPS_PER_DAY, GAIN))
    times = 3 * DAY + STEP * np.arange(STEPS_PER_DAY, dtype=float)

    expected = outlook.expected(program, past, times, {"price": 0.25}, {}).numbers["price"]

    surprise = 0.1 * np.exp(-(times - times[0]) / (12 * HOUR))
    assert expected == pytest.approx(price_at(times) + surprise)
