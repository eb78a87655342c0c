"""A controller in an engine with no network, and a simulated house on it."""

import copy
import json
import tomllib
from contextlib import contextmanager

from stream_q.control.orders import Effects
from stream_q.core.settings import TableOptions
from stream_q.engine.config import EngineConfig
from stream_q.engine.engine import Engine
from stream_q.engine.envelopes import Controlled
from stream_q.jobs.carry_over import follow_edits
from stream_q.service.controllers import Controllers, programs
from stream_q.simulator import house as houses
from stream_q.store import database
from stream_q.store.commit import Position
from tests.support.processes import ROOT

LIVING = tomllib.loads((ROOT / "examples/house_bins.toml").read_text())["tables"]["living"]


def planning(**control):
    """As `living`, but it plans ahead."""
    table = living(**{"affects": ["temp"]} | control)
    return {key: value for key, value in table.items() if key not in ("bins", "gamma")}


def living(settings=None, **control):
    """The example's table in mode auto, with some of it changed. None takes a key out."""
    table = copy.deepcopy(LIVING) | (settings or {})
    control = table["control"] | {"mode": "auto"} | control
    table["control"] = {key: value for key, value in control.items() if value is not None}
    return table


def temp(value):
    return houses.SENSOR, {"temperature": value}


def meter(value):
    return houses.METER, {"ENERGY": {"Total": value}}


class Plant:
    def __init__(self, engine, controllers, now):
        self.engine, self._controllers, self.now = engine, controllers, now
        self.controller = controllers["living"]
        self.controller.has_advisor = True
        self.commands, self.decisions, self.notices = [], [], []

    @property
    def problems(self):
        return self.controller.standing().problems

    def settle(self):
        """Let the engine store and advise. Returns the payloads of the commands meanwhile."""
        controller, commands, advice = self.controller, [], True
        while advice:
            effects, controller.effects = controller.effects, Effects()
            for order in effects.orders:
                if order.decision:
                    self.decisions.append(order.decision)
                else:
                    message = controller.program.vocabulary.command(order.command)
                    commands.append(message.payload.decode())
            envelope = Controlled(self.now, "living", effects.records, controller.standing())
            outputs = self.engine.process([envelope], Position())
            self.notices += [notice.text for notice in outputs.notices]
            for _, each in (advice := outputs.advice):
                controller.advise(each, self.now)
        self.commands += commands
        return commands

    def say(self, *messages, old=False):
        for topic, payload in messages:
            text = payload if isinstance(payload, str) else json.dumps(payload)
            self.controller.hear(topic, text.encode(), self.now, is_old=old)
        return self.wait(0)

    def wait(self, seconds):
        self.now += seconds
        self.controller.tick(self.now)
        return self.settle()

    def set_mode(self, mode):
        self.controller.set_mode(mode, "mode", self.now)
        return self.wait(0)

    def interrupt(self):
        self.controller.interrupt(self.now)
        self.settle()

    def save(self):
        if encoded := self._controllers.unsaved(is_sure=True):
            self._controllers.save(encoded)

    def run(self, house, days, tick=300, *, by_thermostat=False):
        """In lock-step with the clock."""
        confirmed = []
        for _ in range(round(days * houses.DAY / tick)):
            commands = self.say(*confirmed, *house.messages(), (houses.CLOCK, house.time))
            confirmed = [
                house.switch(c) for c in ([house.thermostat()] if by_thermostat else commands)
            ]
            house.advance(tick)
        self.say(*confirmed)
        return house


@contextmanager
def plant(data, table, now=houses.START, **general):
    """Leaving the block is like a kill."""
    options = TableOptions(general, {"living": table})
    (program,) = programs(options, data)
    with database.writing(data, create=True) as db, db.unsynced():
        controllers = Controllers(db, [program])
        follow_edits(db, "living", program.settings)
        running = Plant(Engine(db, EngineConfig(options, "living"), 0.0), controllers, float(now))
        yield running
        running.save()


def program_of(table, data):
    (program,) = programs(TableOptions({}, {"living": table}), data)
    return program
