"""The engine is a function of its envelopes. Their grouping into commits changes no table."""

import random

import pytest

from stream_q import open_table, query
from stream_q.core.policy import RandomDraws
from stream_q.core.settings import TableOptions
from stream_q.engine.config import EngineConfig
from stream_q.engine.engine import Engine
from stream_q.engine.envelopes import AnswerDropped, Request, RequestsMissed, Transitions
from stream_q.engine.steps import CommitStep
from stream_q.jobs.upkeep import Upkeep
from stream_q.simulator.house import House
from stream_q.store import database, journal
from stream_q.store.commit import Position
from tests.support.plant import living, plant
from tests.support.reference import stream
from tests.support.wire import encoded

CONFIG = EngineConfig(TableOptions({"actions": 4, "epsilon": 0.5}), snapshot_every=50)


def envelopes(reports):
    rng, counts = random.Random(0), {}
    for number, row in enumerate(stream(1500)):
        time, table, who = 1e9 + number / 3, f"t{rng.randrange(3)}", f"d{rng.randrange(3)}"
        kind = rng.choice(["plain", "bad", "numbered", "observe", "observe", "act", "trouble"])
        count = counts[table, who, kind] = counts.get((table, who, kind), 0) + rng.choice(
            [0, 1, 1, 1, 2]
        )
        if kind in ("observe", "act"):
            seen = {"state": row[0], "reward": row[2], "done": row[4], "step": count}
            seen |= {"action": row[1]} if reports else {}
            yield Request(
                time, table, who, encoded(seen), kind, who, RandomDraws(rng.random(), rng.random())
            )
        elif kind == "trouble":
            yield rng.choice([RequestsMissed(time), AnswerDropped(time, table, who)])
        else:
            numbered = {"source": who, "seq": count, "transitions": [row]}
            body = {"plain": row, "bad": [0, 9, 0, 0, 0], "numbered": numbered}[kind]
            yield Transitions(time, table, who, [encoded(body)])


def outcome(data, size, fails=False, config=CONFIG, reports=False):
    every, answers, failing = list(envelopes(reports)), [], [False]

    def watcher(step):
        if failing[0] and step is CommitStep.WRITTEN:
            raise OSError

    with database.writing(data, create=True) as db:
        engine = Engine(db, config, 1e9, watcher)
        upkeep = Upkeep(db, engine, print)
        for start in range(0, len(every), size):
            if fails:
                failing[0] = True
                with pytest.raises(OSError):  # noqa: PT011
                    engine.process(every[start : start + size], Position())
                failing[0] = False
            answers += engine.process(every[start : start + size], Position()).answers
            if upkeep.urgent:
                upkeep.take_turn()
        journals = [
            list(journal.read(each, journal.first(each), journal.head(each)))
            for each in db.tables()
        ]
    names = query.table_names(data)
    tables = [(t.states, t.q.tolist()) for t in (open_table(data, name) for name in names)]
    statuses = [query.status(data, name, "now") | {"size_bytes": 0} for name in names]
    return answers, journals, tables, statuses


def test_the_same_commits_give_the_same_tables_and_replies_even_if_each_fails_once(tmp_path):
    first = outcome(tmp_path / "first", 40)
    assert len({answer.body.action for answer in first[0]}) == 5
    assert outcome(tmp_path / "with failures", 40, fails=True) == first


def test_the_same_steps_give_the_same_tables_however_they_are_grouped(tmp_path):
    _, *singly = outcome(tmp_path / "singly", 1, reports=True)
    _, *grouped = outcome(tmp_path / "in groups", 97, reports=True)
    assert grouped == singly


def test_devices_that_ask_together_are_answered_from_all_their_steps(tmp_path):
    def asked(device, **seen):
        return Request(1e9, "default", "", encoded(seen), "observe", device, RandomDraws(0.9, 0))

    with database.writing(tmp_path, create=True) as db:
        engine = Engine(db, CONFIG, 1e9)
        engine.process([asked("b", state=7, step=0)], Position())
        together = [
            asked("a", state=7, step=0),
            asked("b", state=8, step=1, action=3, reward=5),
            asked("a", state=8, step=1, reward=1),
        ]
        answers = engine.process(together, Position()).answers
    assert [(each.to, each.body.step) for each in answers] == [("a", 0), ("b", 1), ("a", 1)]
    assert answers[0].body.action == 3
    assert open_table(tmp_path).best(7)["action_visits"] == [0, 0, 0, 2]


def test_a_plan_repeats_its_replies_for_the_same_commits(tmp_path):
    config = EngineConfig(TableOptions({"actions": 4, "method": "plan"}), snapshot_every=50)
    first = outcome(tmp_path / "first", 5, config=config)
    assert len({answer.body.action for answer in first[0]}) == 5
    assert outcome(tmp_path / "again", 5, config=config) == first


def test_a_controller_repeats_its_decisions(tmp_path):
    def lived(data):
        with plant(data, living()) as running:
            running.set_mode("auto")
            running.run(House(), 1)
        return running.decisions, open_table(data, "living").q.tolist()

    decisions, _ = first = lived(tmp_path / "first")
    assert {each.action for each in decisions} == {"ON", "OFF"}
    assert lived(tmp_path / "again") == first


def test_messages_that_arrive_together_count_as_they_do_one_by_one(tmp_path):
    rng, numbers, payloads = random.Random(0), {"a": 0, "b": 0}, []
    for row in stream(4000):
        source, odd = rng.choice("aaab"), rng.random() < 0.02
        numbers[source] = max(numbers[source] + (rng.choice([-150, -2, 0, 3]) if odd else 1), 0)
        payloads.append(encoded({"source": source, "seq": numbers[source], "transitions": [row]}))
    payloads += map(encoded, stream(3000))

    def stored(data, size):
        with database.writing(data, create=True) as db:
            engine = Engine(db, CONFIG, 1e9)
            for start in range(0, len(payloads), size):
                some = Transitions(1e9, "default", "topic", payloads[start : start + size])
                engine.process([some], Position())
            Upkeep(db, engine, print).finish()
            sources = db.sql.execute("SELECT name, state FROM sources ORDER BY name").fetchall()
        status = query.status(data) | {"size_bytes": 0, "idle_seconds": 0}
        return sources, status, query.curves(data).reward.tolist(), open_table(data).q.tolist()

    assert stored(tmp_path / "together", 2000) == stored(tmp_path / "apart", 7)
