"""A controller's recorded steps as the rows of a regression."""

import numpy as np

from stream_q.ahead import outlook
from stream_q.ahead.memory import Memory, Shortfall
from stream_q.ahead.past import Past
from stream_q.ahead.plant import drive_of
from stream_q.ahead.terms import Group, Pairs, Terms
from stream_q.control.program import Program
from stream_q.core.arrays import Floats
from stream_q.core.kinds import DAY

_CAUSED = 0.5  # of an input's variance that the actions must explain, for it to be a flow
_PILED = 0.03  # of the steps, at a reading's extreme, make that a wall


class Data:
    def __init__(self, program: Program, past: Past) -> None:
        self.past, self.every = past, program.control.every or 0.0
        self.shares, self.outlook = (
            past.shares(len(program.settings.actions)),
            outlook.as_it_was(program, past),
        )
        self.before, self.after = (
            np.column_stack(list(map(side, program.affects))) for side in (past.before, past.after)
        )
        self.rises = (self.after - self.before)[:, 0]
        self.flow_names = [name for name in _reward_quantities(program) if self._is_caused(name)]
        self.flows = past.flows(self.flow_names)
        self.drive_unit = float(np.abs(self.flows[:, :1]).max(initial=0.0)) or 1.0
        self.drive = drive_of(self.flows, self.shares, self.drive_unit)
        # A meter also reacts to a step's own disturbance, which must not pass for its effect.
        self.expected_drive = self.drive
        self.resolution = np.array(
            [np.diff(np.unique(each)).min(initial=np.ptp(each) or 1.0) for each in self.before.T]
        )
        self.signs = np.array([self._sign(program, name) for name in self.flow_names])
        has_both_ways = len(set(self.signs.tolist())) > 1 or self.flows.min(initial=0) < 0
        self.walls = _walls(self.after, 0 * self.resolution if has_both_ways else self.resolution)
        self.is_free = ((self.after > self.walls[0]) & (self.after < self.walls[1])).all(axis=1)
        self.terms = _terms(program, self)
        self.of_time = self.terms.of_time(self.outlook)
        targets = np.hstack((self.flows, self.after - self.before))
        self.units = np.sqrt(np.mean(targets**2, axis=0)) + 1e-12
        self.targets = targets / self.units

    @property
    def needless(self) -> list[Group]:
        """For the readings' changes. Freedom that a plant has no use for only adds doubt."""
        return [Group.CURVE, *([Group.ACTION, Group.EFFICIENCY] if self.terms.actions == 2 else [])]

    @property
    def is_store(self) -> bool:
        """Whether its one reading stops when full or empty, behind one meter for each way."""
        has_meters = sorted(self.signs.tolist()) in ([1], [-1, 1])
        return has_meters and self.walls.shape[1] == 1 and not self.is_free.all()

    def _sign(self, program: Program, flow: str) -> float:
        """1 if more of it lowers the reward, and else -1."""
        known = self.outlook.numbers | {name: self.past.after(name) for name in self.past.names}
        known["last_action"] = np.zeros(1)
        with np.errstate(all="ignore"):
            more, less = (
                program.reward.formula(known | {flow: known[flow] + n}) for n in (1e-3, 0)
            )
        return 1.0 if np.nansum(more - less) <= 0 else -1.0

    def _is_caused(self, name: str) -> bool:
        if name.startswith(("delta(", "sum(")):
            return True
        values = np.nan_to_num(self.past.after(name))
        hours = np.eye(24)[self.outlook.hours]
        misses = [
            np.var(values - x @ np.linalg.lstsq(x, values)[0])
            for x in (hours, np.hstack((hours, self.shares)))
        ]
        return bool(misses[1] < (1 - _CAUSED) * misses[0] - 1e-9 * np.var(values))

    def shortfall(self) -> Shortfall | None:
        if self.terms.actions > 2:
            return None
        return Shortfall.of(self.rises, self.drive, self.every, self.resolution[0])

    def states(self, memory: Memory) -> Floats:
        """Before each step, and after the last."""
        readings = np.vstack((self.before, self.after[-1:]))
        return np.hstack((readings, memory.along(readings[:, 0], self.drive, self.every)))

    def rows(self, memory: Memory, pairs: Pairs) -> Floats:
        """The features, and after them the targets."""
        states = self.states(memory)
        shown = memory.revealed(states, self.expected_drive, self.every).shown
        of_state = np.column_stack((self.terms.of_state(memory, states[:-1], self.shares), shown))
        return np.hstack(
            (of_state[:, pairs.of_state] * self.of_time[:, pairs.of_time], self.targets)
        )


def _reward_quantities(program: Program) -> list[str]:
    """Those that are neither affected readings nor forecasts, counters first."""
    names = [each.field for each in program.settings.bins]
    found = [
        name
        for source in program.inputs.values()
        if source.name not in program.affects and not source.forecast
        for name in (
            f"delta({source.name})",
            f"sum({source.name})",
            f"mean({source.name})",
            source.name,
        )
        if name in names and name in program.reward.quantities
    ]
    return sorted(found, key=lambda name: not name.startswith("delta("))


def _terms(program: Program, data: Data) -> Terms:
    lows, highs = data.before.min(axis=0), data.before.max(axis=0)
    spans, actions, times = (
        np.where(highs > lows, highs - lows, 1.0),
        program.settings.actions,
        data.past.times,
    )
    numbers = np.array([each for each in actions if isinstance(each, int | float)], float)
    are_setpoints = (
        len(numbers) == len(actions) > 2
        and abs(np.median(numbers) - lows[0] - spans[0] / 2) < 2 * spans[0]
    )
    outside = {
        name: (float(np.mean(values)), float(np.std(values)))
        for name, values in data.outlook.numbers.items()
        if name in program.inputs and name not in program.reward.named and np.std(values) > 0
    }
    days = np.arange(times[-1] - DAY / 2, times[0] - DAY / 2, -DAY)[::-1]
    return Terms(lows, spans, len(actions), numbers if are_setpoints else None, outside, days)


def _walls(readings: Floats, resolution: Floats) -> Floats:
    """A store that is full or empty stays at one reading for long, unlike any other."""
    extremes = np.array([readings.min(axis=0), readings.max(axis=0)])
    is_piled = np.array([(readings == each).mean(axis=0) > _PILED for each in extremes])
    is_fine = np.ptp(readings, axis=0) > 30 * resolution
    return np.where(is_piled & is_fine, extremes, [[-np.inf], [np.inf]])
