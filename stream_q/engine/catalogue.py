"""The tables that an engine serves: opening them, the settings of new ones, and their limits."""

from collections.abc import Iterable
from dataclasses import replace

from stream_q.core.labels import check_name
from stream_q.core.settings import Options, Settings, TableOptions
from stream_q.engine.config import EngineConfig
from stream_q.engine.live import LiveTable
from stream_q.store import journal, labels
from stream_q.store.database import Database, Stored


class Catalogue:
    """It holds only what is committed, or what a `Draft` answers for. Use it in a transaction."""

    def __init__(self, db: Database, config: EngineConfig) -> None:
        self._db, self.config = db, config
        self.open: dict[str, LiveTable] = {}
        self.count = self.cells = 0  # of all tables in the folder, open or not
        self._retrained: object = object()
        self.defaults = Settings().updated(db.get("defaults", {})).updated(config.options.general)
        self._for_new = self.defaults
        self.catch_up()

    def catch_up(self) -> None:
        """Count the tables that `retrain` has added beside us."""
        if (latest := self._db.get("retrained")) != self._retrained:
            existing = self._db.tables()
            self.count, self.cells = len(existing), sum(map(cells_in, existing))
            self._retrained = latest

    def recount(self) -> None:
        self._retrained = object()

    def use(self, options: TableOptions) -> None:
        if options is not self.config.options:
            self.config = replace(self.config, options=options)
            self.defaults = self._for_new = Settings().updated(options.general)

    def find(self, name: str) -> LiveTable | None:
        """A table that exists, perhaps only on disk."""
        live = self.open.get(name)
        if live is None and (stored := self._db.find(name)):
            live = self.open[name] = LiveTable.open(stored)
        return live

    def close(self, names: Iterable[str]) -> None:
        for name in names:
            self.open.pop(name, None)

    def lend_actions(self, main: LiveTable) -> None:
        """New tables take the main table's actions, and nothing else, if they have none."""
        if not self.defaults.actions:
            self._for_new = self.defaults.updated({"actions": main.settings.actions})

    def settings_for_new(self, name: str) -> Settings:
        """Raises ValueError if a table of that name cannot be."""
        options, settings = self.config.options, self._for_new
        if check_name(name) in options.sections:
            settings = settings.updated(options.of(name))
        if not settings.actions:
            advice = f"give {self.config.spell('actions')}"
            raise ValueError(f"no actions are declared for a table {name!r}: {advice}")
        return settings.checked()

    def options_for(self, live: LiveTable) -> Options:
        """The options that are for all tables pass over one that was made with its own."""
        options = self.config.options
        if self._follows_defaults(live) or live.name == self.config.main_table:
            return options.of(live.name)
        return options.sections.get(live.name, {})

    def _follows_defaults(self, live: LiveTable) -> bool:
        (follows,) = live.stored.run("SELECT follows FROM tables WHERE id = ?").fetchone()
        return bool(follows)


def cells_in(stored: Stored) -> int:
    return labels.count(stored) * len(journal.latest_settings(stored).actions)
