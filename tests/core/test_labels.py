import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_q.core.bins import Bin, state_of
from stream_q.core.labels import label, printable, spell


@pytest.mark.parametrize(
    "same",
    [
        (3, 3.0, "3", "3.0", np.int64(3), np.float32(3)),
        (-7, "-7", "-7.00"),
        (2.5, "2.5"),
        ((2, 3), [2, 3], "[2, 3]", "(2,3)", ["2", 3.0], np.array([2, 3])),
        ((14, "false"), [14, False], "(14, False)", "[14, false]"),
        ("true", True, "True", "TRUE"),
    ],
)
def test_spellings_of_one_label(same):
    assert {repr(label(value)) for value in same} == {repr(same[0])}


def test_text_that_only_resembles_a_number_stays_text():
    texts = [
        "0010",
        "1e3",
        "1.10",
        "+3",
        " 3",
        "[a]",
        "1_000",
        "nan",
        "[1if 1 else 2]",
        f"[{10**400}+1j]",
    ]
    assert list(map(label, texts)) == texts


@pytest.mark.parametrize(
    "value",
    [None, "", [], {}, [[1]], float("nan"), "é" * 513, 10**1025, [0] * 65, "\ud800"],
    ids=range(10),
)
def test_what_cannot_be_a_label_is_refused(value):
    with pytest.raises(ValueError, match=r"label|surrogates"):
        label(value)


SCALARS = (
    st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(min_size=1, max_size=20)
)


@given(SCALARS | st.lists(SCALARS, min_size=1, max_size=3))
def test_a_label_survives_being_spelled(value):
    assert label(spell(label(value))) == label(value)


def test_control_characters_are_shown_and_not_obeyed():
    assert printable("a\x1b[2J\nb") == "a\\x1b[2J\\nb"


BINS = (Bin("temperature", 15, 25, 10), Bin("window"))


@pytest.mark.parametrize(
    ("value", "place"),
    [
        (15, "15..16"),
        (-40, "15..16"),
        (25, "24..25"),
        (99, "24..25"),
        (21, "21..22"),
        ("20.99", "20..21"),
    ],
)
def test_edges_and_outliers_fall_in_the_end_bins(value, place):
    assert state_of(value, BINS[:1]) == f"temperature={place}"


def test_an_edge_is_where_it_is_written():
    assert state_of(0.3, [Bin("x", 0, 1, 10)]) == "x=0.3..0.4"


def test_a_reading_in_any_form_is_one_state():
    state = "temperature=21..22,window=open"
    forms = [
        {"temperature": 21.5, "window": "open", "rssi": -60},
        [21.2, "open"],
        "window=open,temperature=21",
        state,
    ]
    assert {state_of(form, BINS) for form in forms} == {state}


@pytest.mark.parametrize("value", [None, "unavailable", "warm", float("nan"), True])
def test_a_missing_reading_is_refused(value):
    with pytest.raises(ValueError, match="temperature"):
        state_of({"temperature": value, "window": 1}, BINS)


def test_an_accent_is_one_label_however_it_is_encoded():
    assert label("cafe\u0301") == "caf\u00e9"
    assert label(["cafe\u0301", 1]) == label('["caf\u00e9", 1]')


def test_an_array_of_one_number_is_that_number_within_a_list():
    assert label([np.array([1]), np.float32([0.7]), np.float32(0.7)]) == (1, 0.7, 0.7)
