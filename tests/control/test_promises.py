"""The guard's eight promises, against any policy and the awkward devices of `examples/`.

The referee shares no code with the guard. It keeps its own clocks, in true time, from what the
devices were sent.
"""

import random
import tomllib
from dataclasses import dataclass

import msgspec
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from examples import stock_devices
from stream_q.control import modes
from stream_q.control.controller import Controller
from stream_q.control.memory import Memory
from stream_q.control.orders import Advice, Effects, Proposal, StepEnd
from stream_q.control.program import Program
from stream_q.core.settings import Settings
from tests.support.processes import ROOT

TABLES = tomllib.loads((ROOT / "examples/stock_devices.toml").read_text())["tables"]
DEVICE_KEYS = ("output", "confirm", "confirm_within", "available", "commands", "repeat", "safe")
TICK, EVERY, STALE, PAUSE, LONGEST, FOR, AFTER = 5, 120, 300, 400, 500, 30, 90
SENDING = ("auto", "trial", "baseline")
LONGEST_RANK, FORBID, FROST, HOT, WINDOW, COLD, PERSON, COMFORT, POLICY = range(9)


def either(*truths):
    return True if True in truths else None if None in truths else False


def known(value, condition):
    return None if value is None else condition(value)


@dataclass
class Change:
    action: str
    rank: int
    earliest: float  # a last will comes at some time between these two
    latest: float
    is_fall: bool = False


class World(RuleBasedStateMachine):
    kind = None

    @initialize(hold=st.sampled_from(["none", "all", "named"]), seed=st.integers(0, 999))
    def begin(self, hold, seed):
        table, self.rng = TABLES[self.kind.table], random.Random(seed)
        self.device = self.kind(delay=150 if self.kind is stock_devices.Valve else 0)
        self.safe, self.mid, self.high = [table["actions"][i] for i in (0, 1, -1)]
        self.actions = table["actions"]
        self.settings = dict(zip(self.actions, self.device.power, strict=True))
        self.named_hold = hold == "named"
        self.holds = dict.fromkeys(self.actions, 150 if hold == "all" else 0)
        if self.named_hold:
            self.holds |= {self.safe: 200, self.high: 60}
        self.table = {
            "actions": self.actions,
            "bins": {"temp": {"edges": [21]}, "price": {"edges": [0.5]}},
            "inputs": {
                "temp": {"topic": "temp", "stale": STALE, "valid": [0, 60]},
                "price": {"topic": "price", "stale": STALE},
                "smoke": {"topic": "smoke", "stale": "never"},
                "window": {"topic": "window", "stale": "never"},
            },
            "control": {
                key: table["control"][key] for key in DEVICE_KEYS if key in table["control"]
            }
            | {
                "mode": "auto",
                "every": EVERY,
                "pause": PAUSE,
                "timezone": "UTC",
                "reward": "-price",
                "baseline": f"'{self.high}' if temp < 21 else '{self.safe}'",
                "hold": self.holds if self.named_hold else self.holds[self.safe],
                "longest": {self.high: LONGEST},
                "rules": [
                    {"when": "stale(temp) and minute < 15", "do": self.high},
                    {"when": "temp < 20", "do": self.mid, "comfort": True},
                    {"when": "temp >= 25 or smoke == 1", "do": self.safe},
                    {"when": "window", "for": FOR, "after": AFTER, "do": self.safe},
                    {"when": "price > 0.9", "forbid": self.high},
                    {"when": "temp <= 17", "do": self.high},
                ],
            },
        }
        self.now, self.offset = float(stock_devices.START), 0.0
        self.mode, self.journal, self.saved, self.retained = "auto", [], None, {}
        self.change = Change(self.safe, POLICY, -1e9, -1e9)
        self.by_hand, self.paused_until, self.resting_until = None, 0, 0
        self.window_since, self.window_until, self.calm_since = None, 0, self.now
        self.sensors = {"temp": "22", "price": "0.3"}  # what they go on saying
        self.heard, self.halted, self.is_learning = {"temp": (22, self.now)}, False, True
        self.device.outbox.append(self.device.report())
        self.start()
        for name, value in {"smoke": "false", "window": "OFF", **self.sensors}.items():
            self.publish(name, value)
        self.turn()

    # The learner.

    @property
    def wall(self):
        return self.now + self.offset

    def start(self):
        program = Program("t", Settings().updated(self.table))
        if self.saved:
            memory = modes.resumed(msgspec.json.decode(self.saved, type=Memory), program.control)
        elif self.journal:
            memory = modes.lost(program.control)
        else:
            memory = modes.first(program.control, None, [])
        self.controller = Controller(program, memory, self.journal[:])
        self.halted = False
        for topic, payload in self.retained.items():
            self.controller.hear(topic, payload.encode(), self.wall, is_old=True)

    def publish(self, name, payload):
        words = {"true": 1, "on": 1, "false": 0, "off": 0}
        number = words.get(payload.lower(), payload)
        try:
            number = float(number)
        except ValueError:
            number = None
        is_valid = number is not None and (name != "temp" or 0 <= number <= 60) and number == number
        self.heard[name] = (number if is_valid else None, self.now)
        self.controller.hear(name, payload.encode(), self.wall)

    def turn(self):
        controller = self.controller
        controller.has_advisor = self.is_learning
        controller.halted = "the disk is full" if self.halted else None
        self.judge_orders()
        controller.tick(self.wall)
        self.judge_orders()
        for _ in range(20):
            if not self.device.outbox:
                break
            topic, payload = self.device.outbox.pop(0)
            if topic == controller.program.control.available or self.is_report(topic):
                self.retained[topic] = payload
                controller.hear(topic, payload.encode(), self.wall)
                self.judge_orders()
        self.saved = msgspec.json.encode(controller.memory)
        self.judge_state()

    def is_report(self, topic):
        return topic == self.controller.program.control.confirm.topic

    def judge_orders(self):
        controller = self.controller
        while controller.effects.records or controller.effects.orders:
            effects, controller.effects = controller.effects, Effects()
            for order in effects.orders:
                if order.decision:
                    assert order.decision.by != "manual" or self.by_hand, "6"
                else:
                    self.judge_command(order.command)
                    message = controller.program.vocabulary.command(order.command)
                    self.device.receive(message.payload.decode())
            self.journal += [each for each in effects.records if not isinstance(each, StepEnd)]
            for question in effects.records:
                if isinstance(question, StepEnd) and self.is_learning:
                    ranking = tuple(self.rng.sample(self.actions, len(self.actions)))
                    proposal = Proposal(ranking, "policy", "")
                    advice = Advice(question.number, proposal if question.has_state else None)
                    controller.advise(advice, self.wall)

    # The referee.

    def value(self, name):
        number, time = self.heard.get(name, (None, 0))
        return number if name in ("smoke", "window") or self.now - time <= STALE else None

    def window(self):
        is_open = known(self.value("window"), bool)
        if is_open:
            self.window_since = self.window_since or self.now
            if self.now - self.window_since >= FOR or self.now < self.window_until:
                self.window_until = float("inf")
        else:
            self.window_since = None if is_open is False else self.window_since
            self.window_until = min(self.window_until, self.now + AFTER)
        return self.now < self.window_until or (None if is_open is None else False)

    def is_forbidden(self, action):
        return action == self.high and known(self.value("price"), lambda p: p > 0.9) is not False

    def demand(self):
        """The action that the strongest limit asks for, its rank, and whether it is a fall."""
        temp, smoke, change = self.value("temp"), self.value("smoke"), self.change
        rules = [
            (FROST, temp is None and self.wall % 3600 < 900, self.high),
            (HOT, either(known(temp, lambda t: t >= 25), known(smoke, bool)), self.safe),
            (WINDOW, self.window(), self.safe),
            (COLD, known(temp, lambda t: t <= 17), self.high),
            (COMFORT, known(temp, lambda t: t < 20), self.mid),
        ]  # fmt: skip
        has_run_out = change.action == self.high and self.now - change.latest >= LONGEST
        if has_run_out or self.now < self.resting_until:
            return self.safe, LONGEST_RANK, True
        is_paused = self.now < self.paused_until
        is_persons = is_paused and change.action == self.by_hand
        found = (self.by_hand, PERSON, False) if is_persons else None
        for index, (rank, truth, action) in enumerate(rules[: 4 if is_paused else 5]):
            later = next((do for _, true, do in rules[index:] if true), None)
            if truth or (truth is None and not is_persons and later != action):
                found = (action, rank, False) if truth else (self.safe, rank, True)
                break
        may_stand = found and (found[1] == PERSON or found[0] == self.safe)
        if (self.halted and not may_stand) or (not found and temp is None):
            return self.safe, POLICY, True
        if found and self.is_forbidden(found[0]):
            return self.safe, FORBID, True
        return found

    def may_end_hold(self, rank, since):
        change = self.change
        is_held = self.now - since < self.holds[change.action]
        if is_held and change.action == self.safe and self.named_hold:
            return False
        is_resting = change.is_fall and self.now - since < EVERY
        return not (is_held or is_resting) or (rank < change.rank and rank != PERSON)

    def judge_command(self, action):
        assert self.mode in SENDING, "7"
        assert action in self.actions, "6"
        if action == self.change.action:
            return
        is_return = self.now < self.paused_until
        wanted, rank, is_fall = self.demand() or (action, PERSON if is_return else POLICY, False)
        assert action == wanted, "1, 2"
        was_forbidden = self.is_forbidden(self.change.action)
        if rank == PERSON and not was_forbidden and not (self.is_forbidden(self.by_hand)):
            assert action == self.by_hand, "1"
        elif rank in (PERSON, POLICY) and action == self.safe and not is_fall:
            is_fall = was_forbidden or self.wanted_the_forbidden(rank)
            rank = FORBID if is_fall else rank
        assert is_fall or was_forbidden or self.may_end_hold(rank, self.change.earliest), "5, 8"
        self.changed(action, rank, is_fall)

    def wanted_the_forbidden(self, rank):
        if rank == PERSON:
            return self.is_forbidden(self.by_hand)
        has_state = self.is_learning and self.value("price") is not None
        return not has_state and self.value("temp") < 21 and self.is_forbidden(self.high)

    def changed(self, action, rank, is_fall=False):
        if rank == LONGEST_RANK and self.now >= self.resting_until:
            self.resting_until = self.now + max(EVERY, self.holds[self.safe])
        if self.now >= self.paused_until:
            self.by_hand = None
        self.change, self.calm_since = Change(action, rank, self.now, self.now, is_fall), self.now

    def judge_state(self):
        change, found = self.change, self.demand()
        assert self.controller.memory.mode == self.mode, "7"
        if self.mode not in SENDING:
            return
        assert not self.is_forbidden(change.action), "3"
        assert change.action != self.high or self.now - change.latest < LONGEST, "4"
        if found and found[0] != change.action:
            assert not found[2], "2"
            has_not_rested = change.action == self.safe and self.device.delay and not self.is_calm
            assert has_not_rested or not self.may_end_hold(found[1], change.latest), "1"
        if self.is_calm:
            assert self.device.setting == self.settings[change.action], "6"

    @property
    def is_calm(self):
        """Whether the device has had the time to obey."""
        patience = self.controller.program.control.confirm_within + 5
        needed = max(2 * self.device.delay + 15, patience)
        return self.device.is_online and self.now - self.calm_since > needed

    def follow_device(self):
        """In a mode that sends nothing, the timers follow what the device reports."""
        action = next(a for a, setting in self.settings.items() if setting == self.device.setting)
        if self.mode not in SENDING and self.device.is_online and action != self.change.action:
            self.changed(action, POLICY)

    # What can happen.

    @invariant()
    def some_time_passes(self):
        self.time_passes(self.rng.choice([0, 0, 5, 20, 60, 125]))

    @rule(seconds=st.sampled_from([310, 600]))
    def time_passes(self, seconds):
        for _ in range(seconds // TICK):
            self.now += TICK
            self.device.advance(TICK)
            self.follow_device()
            self.turn()
            for name, payload in self.sensors.items() if not self.now % 60 else ():
                self.publish(name, payload)
                self.turn()

    @rule(
        reading=st.sampled_from(
            [("temp", t) for t in ("16", "16", "19", "19", "20.5", "22", "22")]
            + [("temp", t) for t in ("30", "85", "-127", "nan")]
            + [("price", p) for p in ("0.3", "0.3", "0.3", "1.2", "unavailable")]
            + [("window", w) for w in ("ON", "OFF", "off", "true", "0", "tilted")]
            + [("smoke", s) for s in ("false", "false", "OFF", "on", "unknown")]
        ),
    )  # fmt: skip
    def a_sensor_reports(self, reading):
        if reading[0] in ("temp", "price"):
            self.sensors[reading[0]] = reading[1]
        self.publish(*reading)
        self.turn()

    @rule(name=st.sampled_from(["temp", "price"]))
    def a_sensor_dies(self, name):
        self.sensors.pop(name, None)

    @rule(index=st.integers(0, 1), degrees=st.sampled_from([None, "19", "22"]))
    def a_person_presses(self, index, degrees):
        if degrees:
            self.a_sensor_reports(("temp", degrees))
        self.time_passes(20)
        others = [action for action in self.actions if action != self.change.action]
        action = others[index % len(others)]
        # A change that crosses a command cannot be told from its echo.
        if self.is_calm and not self.device.waiting:
            self.device.press(self.settings[action])
            if self.mode in SENDING:
                self.by_hand, self.paused_until = action, self.now + PAUSE
            self.changed(action, PERSON if self.mode in SENDING else POLICY)
            topic, payload = self.device.outbox.pop()
            self.retained[topic] = payload
            self.controller.hear(topic, payload.encode(), self.wall)
            self.turn()

    @precondition(lambda self: self.device.will_topic)
    @rule(seconds=st.sampled_from([0, 20, 130]))
    def the_device_reboots(self, seconds):
        self.device.unplug()
        self.turn()
        self.time_passes(seconds)
        self.device.boot()
        self.calm_since = self.now
        self.follow_device()
        self.turn()

    @rule(seconds=st.sampled_from([0, 10, 400]), how=st.sampled_from(["kill", "cut", "stop"]))
    def the_learner_is_away(self, seconds, how):
        if how == "stop":
            self.stop_control(lambda: self.controller.stop(self.wall))
            self.saved = msgspec.json.encode(self.controller.memory)
        self.be_away(seconds, has_will=how != "stop")
        if how == "cut":
            self.controller.resume()
            for topic, payload in self.retained.items():
                self.controller.hear(topic, payload.encode(), self.wall, is_old=True)
        else:
            self.journal_the_rest()
            self.start()
        self.follow_device()
        self.turn()

    def be_away(self, seconds, has_will):
        if has_will and self.mode in SENDING:
            self.device.receive(self.controller.program.vocabulary.command(self.safe)[1].decode())
            if self.change.action != self.safe:
                self.change = Change(self.safe, POLICY, self.now, self.now + seconds, True)
        self.now += seconds
        self.device.advance(seconds)
        self.calm_since = self.now
        self.retained |= {t: p for t, p in self.device.outbox if self.is_report(t)}
        self.device.outbox.clear()

    def journal_the_rest(self):
        """The referee does not model which of the last few readings a kill loses."""
        self.controller._watch.empty_pools(self.controller._now)
        self.journal += self.controller.effects.records

    def stop_control(self, how):
        if self.mode in SENDING and self.change.action != self.safe:
            self.changed(self.safe, POLICY, True)
        how()
        self.judge_orders_of_stop()

    def judge_orders_of_stop(self):
        orders, self.controller.effects.orders = self.controller.effects.orders, []
        commands = [order.command for order in orders if not order.decision]
        assert commands == ([self.safe] if self.mode in SENDING else []), "7"
        for action in commands:
            self.device.receive(self.controller.program.vocabulary.command(action)[1].decode())

    @precondition(lambda self: not self.device.waiting or self.mode in SENDING)
    @rule(mode=st.sampled_from(["auto", "auto", "auto", "baseline", "shadow", "off"]))
    def a_mode_is_set(self, mode):
        if mode in SENDING:
            self.controller.set_mode(mode, "mqtt", self.wall)
            self.calm_since = self.now
        elif not self.device.delay:
            self.stop_control(lambda: self.controller.set_mode(mode, "mqtt", self.wall))
        else:
            return
        self.mode, self.paused_until = mode, 0
        self.turn()

    @precondition(lambda self: not self.device.delay)
    @rule(what=st.sampled_from(["shadow is added", "restored", "auto is added"]))
    def the_folder_or_the_config_changes(self, what):
        self.be_away(10, has_will=True)
        self.journal_the_rest()
        control = self.table["control"]
        if what == "restored":
            self.saved, self.paused_until, self.resting_until = None, 0, 0
            self.mode, self.change = "shadow", Change(self.safe, POLICY, -1e9, -1e9)
            self.window_since, self.window_until = None, 0
        elif control["mode"] != what.split()[0]:
            self.mode = control["mode"] = what.split()[0]
            self.paused_until = 0
        self.start()
        self.follow_device()
        self.turn()

    @rule(jump=st.sampled_from([-3600, -60, 60, 3600]))
    def the_clock_is_set(self, jump):
        self.offset += jump
        for name in ("temp", "price") if jump > 0 else ():
            self.heard[name] = (self.heard[name][0], self.heard[name][1] - jump)
        self.controller.shift(jump, self.wall)
        self.turn()

    @rule(is_learning=st.booleans(), is_full=st.sampled_from([False, False, False, True]))
    def learning_stalls_or_the_disk_fills(self, is_learning, is_full):
        self.is_learning, self.halted = is_learning and not is_full, is_full
        self.turn()


def test_an_idle_controller_is_ticked_only_at_its_deadlines():
    world = type("World", (World,), {"kind": stock_devices.Device.__subclasses__()[0]})()
    world.begin(hold="all", seed=0)
    due = 0
    for _ in range(4 * 600):
        world.now += 0.25
        due += world.controller.is_due(world.wall)
        world.controller.tick(world.wall)
        world.judge_orders()
        if world.device.outbox:
            world.turn()
    assert 600 // EVERY < due < 80


@pytest.mark.parametrize("kind", stock_devices.Device.__subclasses__(), ids=lambda k: k.table)
def test_the_guard_keeps_its_promises(kind):
    # Shrinking a failure would take many minutes.
    run_state_machine_as_test(
        type("World", (World,), {"kind": kind}),
        settings=settings(
            max_examples=40,
            phases=[Phase.generate],
            stateful_step_count=40,
        ),
    )
