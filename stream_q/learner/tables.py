"""The tables that a learner serves: opening them, creating them, and their shared limits."""

from stream_q.core.errors import UsageError
from stream_q.core.labels import check_name
from stream_q.core.settings import Settings
from stream_q.learner.config import Config
from stream_q.learner.feed import Feed
from stream_q.learner.notices import Notices
from stream_q.learner.writer import TableWriter, cells_in
from stream_q.store.database import Database

NO_ACTIONS = (
    "A new table needs its actions, as the max covers untried ones too. Pass --actions 4 for "
    "0..3, or names such as --actions heat,idle."
)


class Tables:
    """Construct it, and use it, inside a transaction."""

    def __init__(self, db: Database, config: Config, notices: Notices) -> None:
        self._db, self._config, self._notices = db, config, notices
        self.feeds: dict[str, Feed] = {}
        self.touched: dict[str, Feed] = {}  # since the last commit
        self._created = self._grown = 0  # likewise
        existing = db.tables()
        self._count, self._cells = len(existing), sum(map(cells_in, existing))
        for stored in existing:
            if config.serves(stored.name):
                writer = TableWriter.open(stored)
                writer.configure(
                    writer.settings.continued(config.options_of(stored.name), stored.name)
                )
                self.feeds[stored.name] = Feed(writer, notices)
        self._defaults = self._remember_defaults()
        for name in filter(config.serves, [config.topics.table, *config.tables]):
            if name not in self.feeds and (name in config.tables or self._defaults.actions):
                try:
                    self.get(name)
                except ValueError as error:
                    raise UsageError(f"Table {name!r}: {error}") from None
        if not self.feeds:
            raise UsageError(NO_ACTIONS)
        self.settle()

    def _remember_defaults(self) -> Settings:
        """The settings of a table that its first message creates."""
        stored = self._db.get("defaults")
        main = self.feeds.get(self._config.topics.table)
        before = main.writer.settings if main and not stored else Settings().updated(stored or {})
        defaults = before.updated(self._config.options)
        self._db.set("defaults", defaults.options() | {"actions": defaults.actions or None})
        return defaults

    def find(self, name: str) -> Feed | None:
        """A table that exists, perhaps only on disk: `retrain` adds tables beside a learner."""
        if name not in self.feeds and (stored := self._db.find(name)):
            self.touched[name] = self.feeds[name] = Feed(TableWriter.open(stored), self._notices)
        return self.feeds.get(name)

    def settings_of(self, name: str) -> Settings:
        """What a table has, or would be created with. Raises ValueError if it cannot be."""
        if feed := self.find(name):
            return feed.writer.settings
        settings = self._defaults.updated(self._config.options_of(check_name(name)))
        if not settings.actions:
            raise ValueError(f"no actions are declared for a table {name!r}: give --actions")
        return settings

    def get(self, name: str) -> Feed:
        """A table to change, created if need be. Raises ValueError if it cannot be."""
        if not (feed := self.find(name)):
            settings, most = self.settings_of(name), self._config.max_tables
            if self._count + self._created >= most:
                raise ValueError(f"no room for table {name!r} among {most:,}: raise --max-tables")
            if (settings.states or 0) * len(settings.actions) > self._config.max_cells:
                raise ValueError("its declared states have too many cells: raise --max-cells")
            feed = Feed(TableWriter.create(self._db, name, settings), self._notices)
            self.feeds[name] = feed
            self._created += 1
        self.touched[name] = feed
        return feed

    def apply(self, feed: Feed) -> None:
        self._grown += feed.apply(self._config.max_cells - self._cells - self._grown)

    def settle(self) -> None:
        """The commit is on disk."""
        self._count += self._created
        self._cells += self._grown
        self.touched, self._created, self._grown = {}, 0, 0

    def discard(self) -> None:
        """The commit failed: forget what it touched, so that `find` reads it from disk again."""
        for name in self.touched:
            del self.feeds[name]
        self.touched, self._created, self._grown = {}, 0, 0
