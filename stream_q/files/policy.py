"""Answering from an export, with no broker and no data folder."""

import json
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_q.core import policy
from stream_q.core.arrays import Floats, Integers
from stream_q.core.bins import measured, placed
from stream_q.core.column import Column
from stream_q.core.errors import StreamQError, UsageError
from stream_q.core.floats import as_printed
from stream_q.core.labels import Label, label, may_be_respelled, respelled, spell
from stream_q.core.settings import Settings
from stream_q.files.containers import damaged
from stream_q.files.tables import MODEL_PREFIX

_SPELLED_LIST = re.compile(r"\[(.*, .*|\S*)\]")
_UNKNOWN = -1  # the row of a state that the export lacks: one of zeros, after all others
_READINGS_AT_ONCE = 512


class Policy:
    """A table as it was when it was exported."""

    def __init__(self, settings: Settings, applied: int) -> None:
        self.settings, self.applied, self.actions = settings, applied, list(settings.actions)
        self._has_lists = False  # among its states

    def act(self, state: Any, actions: Iterable[object] | None = None) -> Any:
        """The best tried action among the legal `actions`; else the table's fallback, or None.

        A NumPy array with a row for each of many states gets an array, as from `act_many`.
        """
        if isinstance(state, np.ndarray) and self._has_many(state):
            return self.act_many(state, actions)
        try:
            return self._act(state, actions)
        except (ValueError, TypeError) as error:
            raise UsageError(f"Cannot choose: {error}.") from None

    def act_many(self, states: Any, actions: Iterable[object] | None = None) -> NDArray[Any]:
        """For a sequence or an array of states, in all of which `actions` are the legal ones."""
        try:
            legal = list(self._legal(actions))
            q, visits = self._evidence_of_many(as_printed(states))
        except (ValueError, TypeError) as error:
            raise UsageError(f"Cannot choose: {error}.") from None
        zeros = [0] * len(self.actions)
        otherwise = policy.best_or_fallback(zeros, zeros, legal, self.settings)
        places = policy.best_actions(q[:, legal], visits[:, legal])
        choices = [*(self.actions[number] for number in legal), otherwise]
        given = choices if (places < 0).any() else choices[:-1]
        found: NDArray[Any] = np.fromiter(given, int if {*map(type, given)} == {int} else object)
        return found[places]

    def _act(self, state: Any, actions: Iterable[object] | None) -> Label | None:
        q, visits = self._evidence(measured(state, self.settings.bins))
        return policy.best_or_fallback(
            q.tolist(), visits.tolist(), self._legal(actions), self.settings
        )

    def _legal(self, actions: Iterable[object] | None) -> Sequence[int]:
        legal = policy.legal_numbers(self.settings, policy.legal_labels(actions))
        if not legal:
            raise ValueError("no action is legal")
        return legal

    def _has_many(self, array: NDArray[Any]) -> bool:
        if array.ndim != 1:
            return array.ndim > 1
        if len(self.settings.bins) == 1:
            return len(array) != 1
        return not (self.settings.bins or self._has_lists)

    def _fields(self, states: Any) -> list[Column]:
        """A column of valid values for each field of many readings."""
        bins = self.settings.bins
        if (
            isinstance(states, np.ndarray)
            and states.dtype.kind in "ifu"
            and states.size == len(states) * len(bins)
        ):
            numbers = states.reshape(len(states), len(bins)).astype(float)
            return [
                each.measure_all(Column(own)) for each, own in zip(bins, numbers.T, strict=True)
            ]
        readings: list[Any] = [measured(state, bins) for state in states]
        return [Column.of([each[place] for each in readings]) for place in range(len(bins))]

    def _evidence(self, valid: Label) -> tuple[Floats, Integers]:
        raise NotImplementedError

    def _evidence_of_many(self, states: Any) -> tuple[Floats, Integers]:
        raise NotImplementedError


class _ByState(Policy):
    def __init__(
        self, settings: Settings, applied: int, states: list[str], q: Floats, visits: Integers
    ) -> None:
        super().__init__(settings, applied)
        self._rows = dict(zip(states, range(len(states)), strict=True))
        self._q, self._visits = (
            np.pad(each.reshape(len(states), len(self.actions)), ((0, 1), (0, 0)))
            for each in (q, visits)
        )
        odd = [each for each in states if each[-1] in "])}" or not each.isascii()]
        self._has_lists = any(text[0] == "[" for text in odd)
        for text in odd:
            if not (text.isascii() and _SPELLED_LIST.fullmatch(text)) and may_be_respelled(text):
                self._rows.setdefault(spell(respelled(text)), self._rows[text])

    def _row(self, valid: Label) -> int:
        return self._rows.get(spell(placed(valid, self.settings.bins)), _UNKNOWN)

    def _evidence(self, valid: Label) -> tuple[Floats, Integers]:
        row = self._row(valid)
        return self._q[row], self._visits[row]

    def _evidence_of_many(self, states: Any) -> tuple[Floats, Integers]:
        if isinstance(states, np.ndarray) and states.shape[1:] == (1,) and not self._has_lists:
            states = states[:, 0]
        if bins := self.settings.bins:
            pairs = zip(bins, self._fields(states), strict=True)
            texts = Column.zipped([each.places(field) for each, field in pairs]).mapped(",".join)
            rows = texts.array(np.int64, lambda text: self._rows.get(text, _UNKNOWN))
        elif isinstance(states, np.ndarray) and states.dtype.kind in "ifu" and states.ndim <= 2:
            distinct = (
                Column.zipped([*map(Column, states.T)]) if states.ndim == 2 else Column(states)
            )
            rows = distinct.array(np.int64, lambda each: self._row(label(each)))
        else:
            rows = np.array([self._row(measured(state, ())) for state in states], np.int64)
        return self._q[rows], self._visits[rows]


class _ByReading(Policy):
    def __init__(self, settings: Settings, applied: int, parts: Mapping[str, Any]) -> None:
        from stream_q.methods.model import experience, portable

        super().__init__(settings, applied)
        self._policy, self._coder = portable.from_arrays(parts), experience.Fields(settings.bins)
        # Parts that do not fit each other fail here, and not at some later reading.
        self._policy.visits[self._policy.anchors].reshape(-1, len(self.actions))
        self._policy.at(np.zeros((1, len(settings.bins))))

    def _evidence(self, valid: Label) -> tuple[Floats, Integers]:
        assert isinstance(valid, tuple)
        q, visits = self._policy.at(np.array([self._coder.row(valid)]))
        return q[0], visits[0]

    def _evidence_of_many(self, states: Any) -> tuple[Floats, Integers]:
        rows = self._coder.rows(self._fields(states))
        parts = np.array_split(rows, len(rows) // _READINGS_AT_ONCE + 1)
        q, visits = zip(*map(self._policy.at, parts), strict=True)
        return np.concatenate(q), np.concatenate(visits)


def load_policy(path: Path | str) -> Policy:
    """Read a JSON or npz file that `stream-q export` wrote. It is data, and runs no code."""
    try:
        found = _from_npz(Path(path)) if zipfile.is_zipfile(path) else _from_json(Path(path))
        settings, applied = Settings().updated(found["settings"]), int(found["applied"])
        if found["model"]:
            return _ByReading(settings, applied, found["model"])
        if settings.interpolates and (found["states"] or not settings.bins):
            raise StreamQError(f"{path} holds no model. Export the table once it has learned.")
        q, visits = np.asarray(found["q"], float), np.asarray(found["visits"], np.int64)
        return _ByState(settings, applied, found["states"], q, visits)
    except OSError as error:
        raise StreamQError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, zipfile.BadZipFile):
        raise StreamQError(
            f"{path} is not a whole JSON or npz export. Make one with `stream-q export`."
        ) from None


def _from_json(path: Path) -> dict[str, Any]:
    found: dict[str, Any] = {"model": None} | json.loads(path.read_bytes())
    found["states"] = [
        spell(tuple(each) if type(each) is list else each) for each in found["states"]
    ]
    return found


def _from_npz(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, damaged("npz"), np.load(file, allow_pickle=False) as archive:
        found = dict(archive)
    model = {
        name.removeprefix(MODEL_PREFIX): part
        for name, part in found.items()
        if name.startswith(MODEL_PREFIX)
    }
    settings = json.loads(found["settings"].item())
    return found | {"model": model, "states": found["states"].tolist(), "settings": settings}
