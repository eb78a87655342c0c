"""Returns that can be checked on paper."""

import numpy as np
import pytest

from stream_q.core.transitions import DONE, FACT, TRUNCATED
from stream_q.methods import returns

# Two senders, interleaved. The first finishes an episode, and the second is cut off.
SENDERS = np.array([0, 1, 0, 1, 0])
RECORDS = np.zeros(5, FACT)
RECORDS["state"] = [0, 0, 1, 2, 2]
RECORDS["next_state"] = [1, 2, 2, 3, 3]
RECORDS["reward"] = [1, -1, 2, -2, 8]
RECORDS["end"] = [0, 0, 0, TRUNCATED, DONE]
EPISODES = returns.Episodes.of(RECORDS, SENDERS)


def test_each_senders_rows_are_one_episode():
    assert EPISODES.previous.tolist() == [-1, -1, 0, 1, 2]
    assert returns.time_limit(RECORDS, EPISODES) == 2
    assert returns.observed(RECORDS, EPISODES) == (11 - 3) / 2


def test_only_an_episode_that_was_cut_off_goes_on_with_a_value():
    values = np.array([7.0, 0, 0, 100])
    discounted, predicted = returns.discounted(RECORDS, EPISODES, values, gamma=0.5)
    assert discounted.tolist() == [1 + 2 / 2 + 8 / 4, -1 - 2 / 2 + 100 / 4]
    assert predicted.tolist() == [7, 7]


def test_no_path_returns_more_or_less_than_the_bounds():
    least, most = returns.possible(RECORDS, gamma=0.9)
    assert least == pytest.approx(-1 - 0.9 * 2)
    assert most == pytest.approx(1 + 0.9 * 2 + 0.81 * 8)
