"""A log that has grown teaches only its new rows."""

import gzip
import json

import pytest

from stream_q import open_table, query, train
from stream_q.jobs.rollback import rollback
from stream_q.store import database
from tests.support.processes import run
from tests.support.reference import stream

ROWS = stream(300)
NAMES = ("state", "action", "reward", "next_state", "done")


def as_csv(rows, delimiter=",", end="\n"):
    return end.join(delimiter.join(map(str, row)) for row in (NAMES, *rows))


def saved(folder, name, text):
    content = text.encode()
    (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return folder / name


FORMS = {
    "the same file": lambda folder, rows: saved(folder, "log.csv", as_csv(rows)),
    "packed": lambda folder, rows: saved(folder, "other.csv.gz", as_csv(rows)),
    "by a spreadsheet": lambda folder, rows: saved(
        folder, "log.csv", "Our log\r\n\r\n" + as_csv(rows, ";", "\r\n")
    ),
    "in memory": lambda _, rows: rows,
}


def learned(data, table="default"):
    found, status = open_table(data, table), query.status(data, table)
    return found.applied, found.q.tolist(), status["episodes"], status["avg_reward"]


@pytest.mark.parametrize("form", FORMS)
def test_it_gives_the_table_of_the_whole_log(data, tmp_path, form):
    train(data, FORMS["the same file"](tmp_path, ROWS[:101]))
    assert train(data, FORMS[form](tmp_path, ROWS[:200]))["rows"] == 99
    done = train(data, FORMS[form](tmp_path, ROWS))
    assert "has learned 200 rows" in " ".join(done["notes"])
    train(data, ROWS, table="whole")
    assert learned(data) == learned(data, "whole")


def test_rows_count_again_after_a_rollback_or_when_asked(data):
    train(data, ROWS[:100])
    train(data, ROWS[:200])
    rollback(data, "default", 100)
    assert train(data, ROWS[:250])["rows"] == 150
    assert train(data, ROWS, again=True)["rows"] == 300


def test_another_log_is_learned_whole(data):
    train(data, ROWS[:100])
    assert train(data, ROWS[1:])["rows"] == 299


def test_the_last_row_of_each_device_is_learned_once_its_next_state_has_come(data, tmp_path):
    lines = [f"d{n % 3},s{n // 3 % 7},{n % 2},{n}" for n in range(90)]
    for count in (40, 90):
        text = "\n".join(["device,state,action,reward", *lines[:count]])
        train(data, saved(tmp_path, "log.csv", text))
    exported = json.loads(run("export", "--transitions", "--format", "json", "--data", data).stdout)
    assert sorted(row["reward"] for row in exported) == list(range(87))


def test_a_file_that_format_3_learned_is_known_by_its_first_bytes(data, tmp_path):
    train(data, saved(tmp_path, "log.csv", as_csv(ROWS[:100])))
    with database.writing(data) as db, db.transaction():
        key = f"trained/{db.table('default').id}"
        db.set(key, {name: count for name, count in db.get(key).items() if " " not in name})
    assert train(data, saved(tmp_path, "log.csv", as_csv(ROWS)))["rows"] == 200


def test_a_log_of_thousands_of_users_is_known_again(data, tmp_path):
    lines = [f"u{user},{step},0,1" for user in range(1500) for step in range(2)]
    for more in ([], ["u0,2,0,1"]):
        done = train(data, saved(tmp_path, "log.csv", "\n".join(["user,s,a,r", *lines, *more])))
    assert (done["rows"], done["applied"]) == (1, 1501)
