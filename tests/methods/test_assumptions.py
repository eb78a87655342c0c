"""The permutation test of whether anything but the state predicts an outcome."""

import numpy as np

from stream_q.methods.assumptions import Suspect, culprit


def blamed(seed, effect_of_second):
    rng = np.random.default_rng(seed)
    cells = rng.integers(6, size=600)
    suspects = [Suspect(name, rng.integers(2, size=600)) for name in ("first", "second")]
    outcomes = cells + effect_of_second * suspects[1].groups + rng.normal(size=600)
    suspect = culprit(cells, cells % 2, outcomes[None], suspects)
    return suspect and suspect.complaint


def test_it_names_the_planted_cause():
    assert [blamed(seed, effect_of_second=0.8) for seed in range(5)] == ["second"] * 5


def test_false_alarms_are_as_rare_as_it_claims():
    # Four tests at one in a thousand each.
    assert sum(bool(blamed(seed, effect_of_second=0)) for seed in range(200)) <= 3
