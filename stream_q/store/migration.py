"""Rewriting a database of format 1 or 2 as format 3, in one transaction.

A folder of format 2 may still have rows that format 1 wrote. What is damaged is left as it is, so
that it still counts as damaged, and all the rest still opens.

Format 1 counted further passes as visits. They are taken out, unless they were pruned away.
"""

import json
import struct
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from stream_q.control.devices import Answer, Device
from stream_q.core.batching import kept_numbers, to_batch
from stream_q.core.bins import Bin, places_in
from stream_q.core.episodes import Run, finish_episodes
from stream_q.core.events import Passes
from stream_q.core.numbering import Numbering
from stream_q.core.settings import Settings
from stream_q.core.sources import Source
from stream_q.core.transitions import FACT, READING
from stream_q.methods.q_learning import RESULT
from stream_q.methods.rule import Compiler
from stream_q.methods.table import Arrays, Table
from stream_q.store import (
    entries,
    figures,
    filing,
    formats,
    journal,
    labels,
    lineage,
    log,
    replay,
    senders,
    signals,
    snapshots,
)
from stream_q.store.commit import TALLY, Change, Tally
from stream_q.store.database import Database, Stored
from stream_q.store.errors import Damaged
from stream_q.store.segments import Segment, one_run
from stream_q.store.snapshots import Snapshot

_RECORD = np.dtype([("fact", f"V{FACT.itemsize}"), ("result", RESULT)])  # of format 1
_UNLEARNED = struct.Struct("<d8x")  # the time of such a message; its sender and its rows follow


def migrate(db: Database, found: int) -> None:
    db.owns_log = True
    with db.transaction():
        db.sql.execute("BEGIN IMMEDIATE")
        formats.upgrade_schema(db.sql, found)
        query = "SELECT id, coalesce(name, '') FROM tables"
        tables = [Stored(db, *row) for row in db.sql.execute(query).fetchall()]
        bins = {stored.id: _bins(stored) for stored in tables}
        for stored in tables:
            _rewrite_journal(stored, bins[stored.id])
        unlearned = _file_log(db, bins)
        _rewrite_senders(db, bins)
        signals.add_checksums(db)
        for stored in tables:
            _rewrite_snapshots(stored)
            _complete(stored)
            if stored.id in unlearned:
                _learn(stored, unlearned[stored.id])


def _file_log(db: Database, bins: dict[int, Sequence[Bin]]) -> dict[int, list[bytes]]:
    """Returns the messages that format 2 had stored, and was to learn later."""
    changes, unlearned = defaultdict[int, list[Change]](list), defaultdict[int, list[bytes]](list)
    filed = log.filed_serials(db.sql)
    for row in log.rows(db.sql):
        for _, table, length, entry in row.unfiled(filed):
            if length < 0:
                unlearned[table].append(entry)
            else:
                changes[table].append(log.decode(table, entry))
                unlearned.pop(table, None)
    db.sql.execute("DELETE FROM commits")
    for table, own in changes.items():
        own = [each._replace(segment=_with_floats(each.segment, bins[table])) for each in own]
        filing.file(Stored(db, table, f"number {table}"), log.join(own))
    return unlearned


def _learn(stored: Stored, messages: list[bytes]) -> None:
    rows: list[Any] = []
    runs, sources = list[Run](), dict[str, senders.Sender]()
    for message in messages:
        name, _, text = message[_UNLEARNED.size :].decode().partition("\0")
        if name not in sources:
            sources[name] = senders.load(stored, name) or Source()
        episode = sources[name].episode
        (time,) = _UNLEARNED.unpack_from(message)
        runs.append(Run(len(rows), name, episode, time, episode.broken))
        rows += _with_labels(json.loads(text))
        episode.broken = False
    head = journal.head(stored)
    settings, table = journal.settings_at(stored, head), replay.table_at(stored, head)
    states = Numbering(labels.parse(labels.read(stored)), settings.states)
    before = figures.tally_at(stored, head, table)
    batch, _ = to_batch(rows, states, settings.action_numbers)
    table.reserve(len(states.labels))
    segment = Segment.of(batch, runs, table.learn(batch, settings, Compiler()))
    finished = finish_episodes(batch, runs, head.applied)
    tally = before.after(segment, finished, table.states, len(states.labels))
    new, remembered = (
        labels.lines(states.labels[before.labels :]),
        senders.lines(sources, segment.ended),
    )
    filing.file(stored, Change(stored.id, tally, segment, new, finished, remembered))


def _with_labels(value: Any) -> Any:
    return tuple(map(_with_labels, value)) if type(value) is list else value


def _bins(stored: Stored) -> Sequence[Bin]:
    with suppress(Damaged):
        return journal.latest_settings(stored).bins
    return ()


def _rewrite_journal(stored: Stored, bins: Sequence[Bin]) -> None:
    query = (
        "SELECT entry, applied, time, deflated IS NULL FROM journal WHERE table_id = ? "
        "AND event IS NULL AND (deflated IS NULL OR length(readings))"
    )
    for entry, applied, time, is_format_1 in stored.run(query).fetchall():
        with suppress(Damaged):
            segment = entries.segment_at(stored, entry)
            segment = _apart(segment, time) if is_format_1 else _with_floats(segment, bins)
            entries.write_segment(stored, entry, applied, segment)


def _apart(old: Segment, time: float) -> Segment:
    """Format 1 had each result behind its fact, and kept neither senders nor readings."""
    records = np.frombuffer(old.facts, _RECORD)
    facts, results = records["fact"].tobytes(), records["result"].tobytes()
    return Segment(facts, old.legal, b"", one_run(len(records), time), b"\0", results)


def _with_floats(old: Segment, bins: Sequence[Bin]) -> Segment:
    """Format 2 had a line of JSON for each transition, with both its readings."""
    lines = [line or b"[null,null]" for line in old.readings.splitlines()]
    pairs = json.loads(b"[%s]" % b",".join(lines))
    numbers = [kept_numbers(reading, bins) for pair in pairs for reading in pair]
    return old._replace(readings=np.array(numbers, READING).tobytes())


def _rewrite_senders(db: Database, bins: dict[int, Sequence[Bin]]) -> None:
    query = "SELECT table_id, name, used, state, marks FROM sources"
    for table, name, used, state, marks in db.sql.execute(query).fetchall():
        with suppress(ValueError):
            stored = Stored(db, table, "")
            is_format_2 = state.endswith("}]")
            sender = senders.load(stored, name) if is_format_2 else _sender(name, state, marks)
            if isinstance(sender, Device) and bins.get(table):
                sender.answers = list(map(_with_reading, sender.answers))
            senders.save(stored, senders.lines({name: sender} if sender else {}, used))


def _with_reading(answer: Answer) -> Answer:
    """One that was not kept is known only as far as its state tells."""
    if answer.reading or answer.state is None:
        return answer
    return answer._replace(reading=tuple(places_in(str(answer.state))))


def _sender(name: str, state: str, marks: bytes) -> senders.Sender:
    next_number, rejected, steps, reward, device = json.loads(state)
    fields: dict[str, Any] = {"next": next_number, "rejected": rejected, "marks": marks}
    if device:
        answers, waiting, time, told = device
        answers = [[*answer, False, time] for answer in answers]
        fields = {"answers": answers, "waiting": waiting, "time": time, "told": told}
    episode = {"episode": {"steps": steps, "reward": reward}}
    return senders.codec_of(name).validate_python((0, episode | fields))[1]


def _rewrite_snapshots(stored: Stored) -> None:
    for snapshot in (each for each in snapshots.listed(stored) if each.layout is None):
        with suppress(Damaged):
            shape = (snapshot.rows, len(journal.settings_at(stored, snapshot.moment).actions))
            arrays = Table.empty(*shape).arrays()
            if snapshots.fill(stored, snapshot, arrays):
                snapshots.rewrite(stored, snapshot, _without_passes(stored, snapshot, arrays))


def _without_passes(stored: Stored, snapshot: Snapshot, arrays: Arrays) -> Arrays:
    """Format 1 counted further passes as visits. The journal tells how many, unless pruned."""
    counted = Table.empty(*arrays["visits"].shape)
    rehearsed = counted.visits.reshape(-1)
    for origin, upto in lineage.spans(stored, snapshot.moment):
        for moment, event in journal.landmarks(stored, upto):
            if moment.event > origin.moment.event and isinstance(event, Passes):
                whole, rest = divmod(min(moment.applied, upto.applied) - event.origin, event.span)
                for times, count in ((whole, event.span), (1, rest)):
                    repeated = lineage.repeated(stored, event, 0, event.origin + count)
                    for batch in (segment.batch for segment in repeated):
                        np.add.at(rehearsed, counted.rule.cells(batch), times)
    if not rehearsed.any():
        return arrays
    return {**arrays, "visits": arrays["visits"] - counted.visits, "rehearsed": counted.visits}


def _complete(stored: Stored) -> None:
    """Format 1 stored no counts or figures, nor whether a table follows the defaults."""
    query = "SELECT follows IS NULL, tally IS NULL FROM tables WHERE id = ?"
    lacks_follows, lacks_tally = stored.run(query).fetchone()
    tally = Tally()
    with suppress(Damaged):
        if lacks_follows:
            defaults = Settings().updated(stored.db.get("defaults", {}))
            follows = replace(journal.latest_settings(stored), grid=defaults.grid) == defaults
            stored.run("UPDATE tables SET follows = ?2 WHERE id = ?1", follows)
        if lacks_tally:
            tally = Tally(entries.last_place(stored).applied)
            summary = figures.summary(stored, journal.head(stored))
            tally = summary.tally
            figures.save(stored, summary.figures)
    stored.run("UPDATE tables SET tally = coalesce(tally, ?2) WHERE id = ?1", TALLY.pack(*tally))
