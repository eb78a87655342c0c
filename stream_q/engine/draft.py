"""All that is not yet committed. It becomes the commit value, or else `drop` undoes it."""

from functools import partial

from stream_q.core import limits
from stream_q.core.events import Start
from stream_q.core.settings import Settings
from stream_q.core.sources import Source
from stream_q.engine.catalogue import Catalogue
from stream_q.engine.feed import Feed, FeedContext
from stream_q.engine.live import LiveTable
from stream_q.engine.outputs import Notice, Outputs, Reply
from stream_q.methods.rule import Compiler
from stream_q.store import senders
from stream_q.store.commit import Commit, NewTable, Position, Reject
from stream_q.store.database import Database, Stored


class Draft:
    def __init__(self, db: Database, catalogue: Catalogue, compiler: Compiler, time: float) -> None:
        self._db, self._catalogue, self._config = db, catalogue, catalogue.config
        self._commit, self.find = Commit(time), catalogue.find
        self.outputs = Outputs([], [], [], [])
        self.feeds: dict[str, Feed] = {}  # whose tables may be ahead of the disk
        self._free_cells = self._config.max_cells - catalogue.cells
        advice = f"raise {self._config.spell('max_cells')}"
        self._strays: dict[str, Source] = {}
        # Not a method: in a cycle, every commit would stay in memory until a rare collection.
        stray = partial(_stray, db, self._strays)
        self._shared = FeedContext(compiler, self.outputs.notices, self._free_cells, advice, stray)
        self._next_id, self._began = 0, time

    def feed(self, name: str) -> Feed | None:
        """For a table that exists."""
        feed = self.feeds.get(name)
        if feed is None and (live := self._catalogue.find(name)):
            feed = self.feeds[name] = Feed(live, self._shared)
        return feed

    def settings_of(self, name: str) -> Settings:
        """What a table has, or would be created with. Raises ValueError if it cannot be."""
        live = self._catalogue.find(name)
        return live.settings if live else self._catalogue.settings_for_new(name)

    def propose(self, name: str, time: float) -> Feed:
        """A new table that exists only if `adopt` follows. Raises ValueError if it cannot be."""
        settings, config = self._catalogue.settings_for_new(name), self._config
        if self._catalogue.count + len(self._commit.new_tables) >= config.max_tables:
            advice = f"raise {config.spell('max_tables')}"
            raise ValueError(f"no room for table {name!r} among {config.max_tables:,}: {advice}")
        if (settings.states or 0) * len(settings.actions) > config.max_cells:
            raise ValueError(
                f"its declared states have too many cells: {self._shared.cells_advice}"
            )
        self._next_id = self._next_id or self._db.next_table_id()
        live = LiveTable(Stored(self._db, self._next_id, name), settings)
        self._began = live.stamp(time)
        return Feed(live, self._shared)

    def adopt(self, feed: Feed, start: Settings) -> None:
        name, follows = feed.live.name, self._config.many_tables and not start.control
        self._commit.new_tables.append(
            NewTable(self._next_id, name, Start(start), self._began, follows)
        )
        self.feeds[name], self._catalogue.open[name] = feed, feed.live
        self._next_id += 1

    def open_new(self, name: str, time: float) -> Feed:
        feed = self.propose(name, time)
        self.adopt(feed, feed.live.settings)
        return feed

    def abandon(self, feed: Feed) -> None:
        """A proposed table got no valid transition. Bad ones still use up their numbers."""
        self.unroute(feed.rejects, feed.live.counters["rejected"])
        self.outputs.receipts.extend(feed.receipts())
        for name, sender in feed.touched.items():
            if name.startswith(senders.SOURCE) and isinstance(sender, Source):
                self._strays[senders.stray_name(feed.live.name, name)] = sender

    def unroute(self, rejects: list[Reject], count: int) -> None:
        """Keep what no table took."""
        if count:
            kept = self._commit.rejects.setdefault(None, [])
            kept += rejects[: limits.REJECTS_PER_TABLE - len(kept)]
            first = rejects[0]
            self.count("unrouted", count, f"Rejected on {first.topic[:200]}: {first.reason}.")

    def count(self, counter: str, amount: int, explanation: str) -> None:
        counts = self._commit.folder_counts
        counts[counter] = counts.get(counter, 0) + amount
        self.outputs.notices.append(Notice(counter, explanation))

    def answer(self, reply: Reply) -> None:
        self.outputs.answers.append(reply)

    def finish(self, position: Position) -> Commit:
        """Learn from what still waits, and gather it all."""
        commit = self._commit
        for feed in self.feeds.values():
            feed.finish(commit)
            if feed.owed:
                self.outputs.receipts.extend(feed.receipts())
        commit.strays, commit.position = senders.lines(self._strays, commit.time), position
        return commit

    def reconfigured(self) -> list[LiveTable]:
        return [feed.live for feed in self.feeds.values() if feed.is_reconfigured]

    def settle(self) -> None:
        """The commit is on disk."""
        self._catalogue.count += len(self._commit.new_tables)
        self._catalogue.cells += self._free_cells - self._shared.free_cells

    def drop(self) -> None:
        """The commit failed. Its tables are read from disk again when they are next needed."""
        self._catalogue.close(self.feeds)


def _stray(db: Database, new: dict[str, Source], table: str, name: str) -> senders.Sender | None:
    key = senders.stray_name(table, name)
    return new.pop(key, None) or senders.load(senders.strays(db), key)
