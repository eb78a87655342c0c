"""The paired comparison of a trial's blocks."""

import numpy as np
import pytest

from stream_q.control.turns import TrialBlock, compare
from stream_q.core.signals import BASELINE, POLICY


def blocks_with(rewards, lead=0.0):
    """Of one step each, in the order policy, baseline, baseline, policy."""
    turns = np.resize([POLICY, BASELINE, BASELINE, POLICY], len(rewards)).tolist()
    return [
        TrialBlock(number, turn, True, 1, [reward + lead * (turn == POLICY)])
        for number, (turn, reward) in enumerate(zip(turns, rewards, strict=True))
    ]


def test_with_corrected_rewards_it_is_the_paired_t_interval():
    comparison = compare(blocks_with([3, 2, 0, 2, 4, 1]), 1, is_corrected=True)
    student_95 = 2.920  # for two degrees of freedom
    assert comparison.lead == 2  # the differences are 1, 2 and 3
    assert comparison.margin == pytest.approx(student_95 / 3**0.5, rel=0.01)


@pytest.mark.parametrize("is_corrected", [True, False])
def test_its_90_percent_interval_covers_at_its_rate(is_corrected):
    trials = np.random.default_rng(0).normal(size=(600, 17)).tolist()
    comparisons = [compare(blocks_with(t, lead=0.5), 1, is_corrected=is_corrected) for t in trials]
    covered = [abs(each.lead - 0.5) < each.margin for each in comparisons]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)
