"""Logs with no next state."""

import json

import pytest

from stream_q import StreamQError
from stream_q.core.bins import Bin
from stream_q.wire.schema import RowSchema


def moves(rows):
    """`a>b` goes on, `a>b|` is cut off there, and `a.` is done."""
    return " ".join(f"{r[0]}." if r[4] else f"{r[0]}>{r[3]}{'|' * (len(r) == 7)}" for r in rows)


@pytest.mark.parametrize(
    ("names", "rows", "expected", "dropped"),
    [
        ("", "a b c", "a>b b>c|", 1),
        ("episode", "a,1 b,1 c,2 d,2", "a>b b. c>d d.", 0),
        ("episode", "a,1 c,2 b,1 d,2", "a>b c>d b. d.", 0),
        ("episode,done", "a,1,0 b,1,0 c,2,0 d,2,1", "a>b| c>d d.", 1),
        ("done", "a,0 b,1 c,0 d,1", "a>b b. c>d d.", 0),
        ("done,timeout", "a,0,0 b,1,1 c,0,0 d,1,0", "a>b| c>d d.", 1),
        ("device", "a,x c,y b,x d,y", "a>b| c>d|", 2),
        ("Device ID,Episode", "a,x,1 c,y,1 b,x,1 d,y,1", "a>b c>d b. d.", 0),
        ("episode,step", "a,1,0 b,1,1 c,1,3 d,1,4", "a>b| c>d d.", 1),
        ("step", "a,0 b,1 c,0 d,1", "a>b b. c>d d.", 0),
        ("is_first", "a,1 b,0 c,1 d,0", "a>b b. c>d d.", 0),
    ],
)
def test_rows_are_joined_within_an_episode_or_device(read, names, rows, expected, dropped):
    keys = ["action", "reward", "state", *filter(None, names.split(","))]
    table = [["go", "1", *row.split(",")] for row in rows.split()]
    as_json = "\n".join(json.dumps(dict(zip(keys, row, strict=True))) for row in table)
    for content in ("\n".join(map(",".join, [keys, *table])), as_json):
        found, bad = read(content)
        assert (moves(found), bad, read.log.dropped) == (expected, [], dropped)


def test_a_row_with_only_a_state_is_where_the_episode_led(read):
    rows, bad = read("ep,s,a,r,truncated,done\n1,a,0,1,1,0\n1,b,,,0,0\n2,c,0,1,0,1\n2,d,,,0,0\n")
    assert (moves(rows), bad, read.log.dropped) == ("a>b| c.", [], 0)


def test_nothing_is_joined_across_a_row_that_cannot_be_read(read):
    rows, [bad] = read("device,s,a,r\nx,a,0,1\ny,c,0,1\nx,b,0,oops\nx,e,0,1\nx,f,0,1\n")
    assert (moves(rows), bad.line) == ("e>f|", 4)


def test_any_column_can_be_named_as_the_episode_and_a_guess_can_be_undone(read):
    text = "lot,t,s,a,r\nx,0.5,a,0,1\nx,1.5,b,0,1\n"
    assert "step=-" in read(text)[1][0].cause
    assert moves(read(text, RowSchema((("episode", "lot"), ("step", "-"))))[0]) == "a>b b."


def test_joined_readings_are_binned(read):
    (row,), _ = read("t,a,r\n20.5,0,1\n21.5,0,1\n", RowSchema(bins=(Bin("t", 15, 25, 10),)))
    assert (row[0], row[3]) == ("t=20..21", "t=21..22")


def test_a_bandit_log_is_one_step_long(read):
    assert moves(read("s,a,r\na,0,1\nb,1,1\n", one_step=True)[0]) == "a. b."
    assert read("action,reward\nx,1\n", one_step=True)[0] == [(0, "x", 1, None, True)]


@pytest.mark.parametrize("names", ["prev_state,a,r,state", "last_obs,a,r,obs", "s,a,r,s1"])
def test_a_log_that_has_its_next_state_under_another_name_is_not_joined(read, names):
    assert moves(read(f"{names}\na,0,1,b\nc,0,1,d\n")[0]) == "a>b c>d"


@pytest.mark.parametrize(
    ("names", "rows", "cause"),
    [
        ("step", "2 1 0", "oldest row first"),
        ("frame", "0 4 8", "step=-"),
        ("time", "2026-01-03 2026-01-02 2026-01-01", "oldest row first"),
        ("episode", "0 0 1 1 2 2 0 0", "line 8 goes back to the first episode"),
    ],
)
def test_rows_whose_order_is_in_doubt_are_not_joined(read, names, rows, cause):
    with pytest.raises(StreamQError, match=cause):
        read(f"s,a,r,{names}\n" + "".join(f"a,0,1,{row}\n" for row in rows.split()))


def test_a_log_whose_states_come_after_their_actions_is_refused(read):
    with pytest.raises(StreamQError, match="after its action"):
        read("obs,action,reward\na,,\nb,0,1\n")
