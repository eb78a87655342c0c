import gzip
import json
import lzma
import pickle
from collections import namedtuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_q import StreamQError
from stream_q.core.bins import Bin
from stream_q.wire.schema import RowSchema

ROWS = [(0, "up", -0.5, (1, 2), False), ((1, 2), "left", 10.25, "0010", True)]
ITEMS = [[0, "up", -0.5, [1, 2], 0], [[1, 2], "left", 10.25, "0010", 1]]
OBJECTS = [
    dict(zip(["obs", "action", "reward", "next_obs", "done"], i, strict=True)) for i in ITEMS
]
COLUMNS = {key: [each[key] for each in OBJECTS] for key in OBJECTS[0]}
HEAD = "state,action,reward,next_state,done\n"
BODY = '0,up,-0.5,"[1, 2]",False\n"(1, 2)",left,10.25,0010,True\n'
SEMICOLONS = "0;up;-0,5;[1, 2];0\n[1, 2];left;10,25;0010;1\n"


FORMS = {
    "header": HEAD + BODY,
    "no header": BODY,
    "BOM and CRLF": "\ufeff" + (HEAD + BODY).replace("\n", "\r\n"),
    "CR": (HEAD + BODY).replace("\n", "\r"),
    "title and empty rows": "Run 7, east wing\n\n" + HEAD + "\n" + BODY + ",,,,\n",
    "header again": HEAD + BODY.replace("\n", "\n" + HEAD, 1),
    "semicolons": "sep=;\n" + HEAD.replace(",", ";") + SEMICOLONS,
    "semicolons, no header": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "spaces": 'State , Action, Reward, Next State, DONE\n0 , up, -0.5, "[1,2]", 0\n'
    '"[1,2]", left , 10.25, 0010, 1',
    "index and order": ',r,done,s,a,s_next\n0,-0.5,0.0,0.0,up,"[1,2]"\n'
    '1,10.25,1.0,"[1,2]",left,0010\n',
    "gzip": gzip.compress((HEAD + BODY).encode()),
    "UTF-16": (HEAD + BODY).replace(",", "\t").replace("\t ", ", ").encode("utf-16"),
    "UTF-16, big end first": f"\ufeff{HEAD}{BODY}".encode("utf-16-be"),
    "xz": lzma.compress((HEAD + BODY).encode()),
    "blanks": 'Run 7 of the east wing\ns  a r  s2 done\n0 up -0.5 "[1, 2]" 0 \n'
    '  "[1 2]" left 10.25 0010 1\n',
    "R's row names": '"S" "A" "R" "S2" "D"\n"4" 0 "up" -0.5 "(1, 2)" FALSE\n'
    '"9" "(1, 2)" "left" 10.25 "0010" TRUE\n',
    "NumPy's reprs": HEAD
    + 'np.int64(0),up,np.float64(-0.5),"array([1, 2], dtype=int8)",np.False_\n'
    "\"(np.int64(1), np.int64(2))\",np.str_('left'),[10.25],0010,[ True]\n",
    "Python's dicts": "\n".join(map(repr, OBJECTS)),
    "Python's tuples": "\n".join(map(repr, ROWS)),
    "named tuples": "\n".join(repr(namedtuple("Step", o)(**o)) for o in OBJECTS),
    "by column": json.dumps(COLUMNS),
    "by column, indented": json.dumps(COLUMNS | {"seeds": [1, 2, 3]}, indent=1),
    "pandas, by column": json.dumps({k: dict(enumerate(v)) for k, v in COLUMNS.items()}),
    "pandas, by index": json.dumps(dict(enumerate(OBJECTS))),
    "pandas, split": json.dumps({"columns": list(COLUMNS), "index": [0, 1], "data": ITEMS}),
    "pandas, table": json.dumps({"schema": {}, "data": OBJECTS}),
    "RLlib": "\n".join(
        json.dumps({"type": "SampleBatch"} | {k: [v] for k, v in o.items()}) for o in OBJECTS
    ),
    "JSON": json.dumps(ITEMS),
    "JSON, indented": json.dumps(OBJECTS, indent=2),
    "JSON, wrapped": json.dumps({"note": "x", "transitions": OBJECTS}, indent=1),
    "JSON Lines": "\n".join(map(json.dumps, OBJECTS)) + "\n\n",
    "JSON Lines of arrays": "\n".join(map(json.dumps, ITEMS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_same_rows(read, form):
    assert read(FORMS[form]) == (ROWS, [])


def test_a_json_array_longer_than_the_buffer_is_read_whole(read):
    assert read(json.dumps(ITEMS * 9000)) == (ROWS * 9000, [])


def test_a_list_state_can_open_json_lines_or_a_table(read):
    assert read("\n".join(map(json.dumps, ITEMS[::-1])))[0] == ROWS[::-1]
    assert read("\n".join(SEMICOLONS.splitlines()[::-1]))[0] == ROWS[::-1]


def test_parquet_is_read(read, tmp_path):
    pyarrow = pytest.importorskip("pyarrow")
    from pyarrow import parquet

    columns = {"s": [[0, 1]], "a": ["up"], "r": [1.5], "s2": [[1, 1]], "done": [False]}
    parquet.write_table(pyarrow.table(columns), tmp_path / "p")
    assert read((tmp_path / "p").read_bytes())[0] == [((0, 1), "up", 1.5, (1, 1), False)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ('s,a,r,s2,note\n0,0,1,1,"5 inch\n1,0,1,0,x\n', "quote is left open"),
        (BODY + HEAD + BODY, "line 1 looks like data"),
        (HEAD + BODY + "state,action,next_state,reward,done\n", "other columns"),
        ("state,obs,action,reward,next_obs\nrunning,0,0,0,1\n", "could be the state"),
        (json.dumps({"transitions": ITEMS}, indent=1) * 2, "one array"),
        ("state,action,score,next_state\n0,1,2,3\n", "--field reward="),
        ("0,0,1,2,3,0\n1,0,1,2,3,0\n", "no header"),
        ("0,1,2,3,4\n5,1,0.5,2,0\n", "numbers the columns"),
        ("obs,observation,a,r,s2\n1,1,1,1,1\n", "could be the state"),
        (f"{HEAD}K\u00fcche,up,1,0,0".encode("cp1252"), "--encoding"),
        (b"\x89HDF\r\n\x1a\n\xff", "HDF5.*np.savez"),
        (pickle.dumps(ITEMS), "pickle"),
        ("s1,s2,action,reward\n0,1,0,1\n", "could be the next state"),
        ("state,action,reward,state_after\n0,1,0,1\n", "--field next_state=state_after"),
        ("state,action,reward,game_over\n0,1,0,1\n", "--field done=game_over"),
        ("action,reward\n0,1\n", "--one-step"),
        (gzip.compress((HEAD + BODY).encode())[:-12], "cut short or damaged"),
        (json.dumps(ITEMS, indent=1)[:-9], "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_an_unreadable_file_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(StreamQError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0,1,0,5,2,0", "6 cells"),
        ("0,1,,2,0", "reward"),
        ("0,1,(1.5),2,0", "reward"),
        ("NaN,1,1,2,0", "state"),
        ('0,1,"1,5",2,0', "decimal mark"),
        ("0,1,1,NA,0", 'write "NA" in quotes'),
        ("None,1,1,1,1", 'write "None" in quotes'),
        ("\"(0, {'prob': 1})\",1,1,1,0", "env.reset()"),
    ],
)
def test_a_bad_row_is_reported_with_its_line(read, line, cause):
    rows, [(number, reason, _)] = read(f"{HEAD}{BODY}\n{line}\n")
    assert (rows, number) == (ROWS, 5)
    assert cause in reason


def test_a_number_that_may_have_a_thousands_separator_is_not_guessed(read):
    text = "s;a;r;s2\n0;1;1,500;2\n"
    assert "--decimal" in read(text)[1][0][1]
    assert read(text, decimal=",")[0][0][2] == 1.5


def test_boards_that_differ_only_in_their_spaces_are_not_merged(read):
    text = "s,a,r,s2\nX  ,1,0,end\n  X,1,0,end\n"
    assert "--keep-spaces" in read(text)[1][0][1]
    assert [row[0] for row in read(text, keep_spaces=True)[0]] == ["X  ", "  X"]


def test_a_terminal_row_may_have_no_next_state(read):
    rows, _ = read(f'{HEAD}0,1,1,,1\n0,1,1,None,True\n0,1,1,"NA",0\n')
    assert [row[3] for row in rows] == [None, None, "NA"]


def test_readings_in_columns_are_binned(read):
    rows, _ = read(
        "t;action;reward;next_t\n20,5;heat;0;21,0\n", RowSchema(bins=(Bin("t", 15, 25, 10),))
    )
    assert rows == [("t=20..21", "heat", 0.0, "t=21..22", False)]


@pytest.mark.parametrize("wrap", [lambda items: items, lambda items: {"transitions": items}])
def test_long_lines_of_json_are_all_read(read, wrap):
    assert read(f"{json.dumps(wrap(ITEMS * 3000))}\n" * 3)[0] == ROWS * 9000


def test_a_capture_of_numbered_messages_is_read_without_its_resends(read):
    lines = [{"source": "a", "seq": 7, "transitions": ITEMS[:stop]} for stop in (1, 1, 2)]
    assert read("\n".join(map(json.dumps, lines)))[0] == ROWS


def test_what_numpy_prints_is_read(read):
    assert read(",".join(f"{x:.18e}" for x in (7, 1, 0.5, 2, 1)))[0] == [(7, 1, 0.5, 2, True)]
    assert read("s,a,r,s2,next_actions\n0,0,1,1,[0 1]\n")[0][0][6] == (0, 1)


def test_a_reading_with_a_thousands_separator_is_not_guessed(read):
    shape = RowSchema(bins=(Bin("co2", 0, 2000, 4),))
    assert "--decimal" in read("co2\ta\tr\tnext_co2\n1,250\t0\t0\t900\n", shape)[1][0].cause


_CELL = st.sampled_from(
    [
        "0",
        "1",
        "7",
        "-3",
        "2.0",
        "-0",
        "007",
        "1e3",
        "0.5",
        "1e-5",
        "1e200",
        "True",
        "",
        " 1",
        "9" * 17,
    ]
)


@given(st.lists(st.tuples(*[st.just("1") | _CELL] * 7), min_size=1, max_size=3))
def test_plain_lines_are_read_in_bulk_as_they_are_one_by_one(read, rows):
    text = "s,a,r,note,s2,terminated,truncated\n" + "".join(f"{','.join(row)}\n" for row in rows)
    assert read(text) == read(text + "\n")  # the empty line is not plain


def test_line_numbers_hold_across_blocks_of_either_kind(read):
    plain = "1,0,0.5,2,0\n" * 30_000
    rows, [bad] = read(f'{HEAD}{plain}"a\nb",0,1,2,0\n{plain}1,0,x,2,0\n{plain}')
    assert (len(rows), rows[30_000][0], bad.line) == (90_001, "a\nb", 60_004)


def test_a_stated_encoding_is_used_unless_there_is_a_byte_order_mark(read):
    text = "s;a;r;s2\nK\u00fcche;up;1,5;0\n"
    for content in (text.encode("cp1252"), text.encode("utf-8-sig")):
        assert read(content, encoding="cp1252")[0] == [("K\u00fcche", "up", 1.5, 0, False)]


@pytest.mark.parametrize(
    ("cells", "rewards"),
    [
        (["1,250.25", "2,000"], [1250.25, 2000]),
        (["1.500", "-1.250,25"], [1500, -1250.25]),
        (["1,250,000"], [1_250_000]),
        (["1\u00a0250,5", "1'000"], [1250.5, 1000]),
    ],
)
def test_thousands_separators_are_read_where_they_are_beyond_doubt(read, cells, rewards):
    rows, _ = read("s;a;r;s2\n" + "".join(f"0;0;{cell};0\n" for cell in cells))
    assert [row[2] for row in rows] == rewards


def test_decimal_commas_in_every_row_are_not_taken_for_row_names(read):
    rows, bad = read(f"{HEAD}3,1,0,5,2,0\n7,1,1,5,2,0\n")
    assert (rows, len(bad)) == ([], 2)


@pytest.mark.parametrize(
    "names",
    [
        "s0,s1,s2,action,reward,next_s0,next_s1,next_s2",
        "state_1,state_2,state_3,a,r,next_state_1,next_state_2,next_state_3",
        "obs[0],obs[1],obs[2],a,r,new_obs[0],new_obs[1],new_obs[2]",
        "s0,s1,s2,a,r,s0_next,s1_next,s2_next",
        "state_x,state_y,state_z,a,r,next_state_x,next_state_y,next_state_z",
        "r,c,d,action,reward,next_r,next_c,next_d",
    ],
)
def test_a_state_spread_over_columns_is_one_label(read, names):
    cells = [1, 0, 7, 3, 5, 2, 0, 7]
    expected = ([((1, 0, 7), 3, 5, (2, 0, 7), False)], [])
    assert read(f"{names}\n{','.join(map(str, cells))}") == expected
    assert read(json.dumps(dict(zip(names.split(","), cells, strict=True)))) == expected


def test_a_numbered_column_is_the_next_state_only_if_no_other_contradicts_that(read):
    text = "s0,s1,s2,action,reward,next_s0,next_s1,next_s2\n1,0,7,3,5,2,0,7\n"
    assert read(text, RowSchema((("state", "s0"),)))[0] == [(1, 3, 5, 2, False)]
    assert read(text, RowSchema((("state", "s2,s0"),)))[0] == [((7, 1), 3, 5, (7, 2), False)]
    assert read(text, RowSchema(bins=(Bin("s0"),)))[0] == [("s0=1", 3, 5, "s0=2", False)]
    assert read("s1,a,r,s2\n1,3,5,2\n")[0] == [(1, 3, 5, 2, False)]


def test_a_printed_array_is_binned_in_order(read):
    shape = RowSchema(bins=(Bin("x", 0, 1, 2), Bin("v", -1, 1, 2)))
    (row,), _ = read('s,a,r,s2\n[ 0.55 -0.25],0,0,"array([0.1, 0.2], dtype=float32)"\n', shape)
    assert (row[0], row[3]) == ("x=0.5..1,v=-1..0", "x=0..0.5,v=0..1")


@pytest.mark.parametrize(
    ("flags", "done"),
    [
        ({"done": True, "truncated": True}, False),
        ({"done": True, "info": {"TimeLimit.truncated": True}}, False),
        ({"done": True, "terminated": False}, False),
        ({"terminal": True, "timeout": True}, True),
        ({"done": True, "truncated": True, "s2": None}, True),
    ],
)
def test_a_time_limit_bootstraps_unless_the_episode_surely_ended(read, flags, done):
    item = {"s": 0, "a": 0, "r": 1, "s2": 1} | flags
    cells = ",".join(f'"{value}"' if value is not None else "" for value in item.values())
    for content in (json.dumps(item), f"{','.join(item)}\n{cells}"):
        assert read(content)[0][0][4:] == ((True,) if done else (False, True, None))


def test_a_field_finds_a_key_with_a_dot_and_must_match_something(read):
    line = json.dumps({"s": 0, "a": 0, "r": 1, "s2": 1, "more": {"a.b": True}})
    assert read(line, RowSchema((("truncated", "more.a.b"),)))[0][0][5]
    with pytest.raises(StreamQError, match="no row has 'more"):
        read(line, RowSchema((("truncated", "more.c"),)))


def test_columns_of_unequal_length_are_refused(read):
    _, [bad] = read('{"obs": [1, 2], "actions": [0], "rewards": [1, 2], "new_obs": [2, 3]}')
    assert "'actions' has 1 items" in bad.cause
