"""Every table's status, for Prometheus."""

from collections.abc import Iterator
from pathlib import Path

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from stream_q import query

_COUNTERS = {
    "applied": "Transitions applied",
    "rejected": "Messages and rows rejected",
    "duplicates": "Transitions skipped as duplicates",
    "missing": "Numbered transitions that never came",
    "restarts": "Times that a source reused its numbers",
    "qos0": "Messages received at QoS 0",
    "unlearned": "Observations of devices that keep teaching nothing",
    "episodes": "Episodes finished",
    "broker_dropped": "Messages that the broker dropped, over all its clients",
    "broker_went_back": "Times that the broker came back from an older save",
    "sessions_lost": "Times that the broker lost the learner's session",
    "sessions_shared": "Times that a copy of the data folder used its session",
    "maybe_doubled": "Messages that an at-least-once broker sent again",
    "unrouted": "Messages that no table could take",
}
_GAUGES = {
    "states": "States seen",
    "avg_reward": "Mean return of the last 100 episodes",
    "avg_steps": "Mean length of the last 100 episodes",
    "avg_step_reward": "Mean reward of the last 1,000 transitions, where no episode has ended",
    "td_error": "Mean absolute TD error of the last 1,000 transitions",
    "policy_change": "Share of the states in those whose best action changed",
    "coverage": "Share of actions tried, in the states that were acted in",
    "drift": "1 while recent outcomes do not match the past",
    "idle_seconds": "Time since the last transition",
    "size_bytes": "Size of the data folder's database",
    "running": "1 while a learner holds the data folder",
    "connected": "1 while that learner is connected to its broker",
}
_OF_PARTITIONS = {
    "lag": "Records that the partition's worker has yet to read",
    "stalled": "1 while the partition has no worker, cannot go on, or is out of sight",
}
_OF_THE_FOLDER = (
    "broker_dropped",
    "broker_went_back",
    "sessions_lost",
    "sessions_shared",
    "maybe_doubled",
    "unrouted",
    "size_bytes",
    "running",
    "connected",
)


class _Statuses(Collector):
    def __init__(self, data: Path) -> None:
        self._data = data

    def collect(self) -> Iterator[Metric]:
        statuses = query.statuses(self._data)
        for key, text in (_COUNTERS | _GAUGES).items():
            kind = CounterMetricFamily if key in _COUNTERS else GaugeMetricFamily
            shared = key in _OF_THE_FOLDER
            family = kind(f"stream_q_{key}", text, labels=[] if shared else ["table"])
            for status in statuses[: 1 if shared else None]:
                if status[key] is not None:
                    family.add_metric([] if shared else [status["table"]], float(status[key]))
            yield family
        partitions = query.partitions(self._data)
        for key, text in _OF_PARTITIONS.items() if partitions else ():
            gauge = GaugeMetricFamily(f"stream_q_fleet_{key}", text, labels=["partition"])
            for each in partitions:
                gauge.add_metric([str(each["partition"])], float(each[key]))
            yield gauge


def render(data: Path) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Statuses(data))
    return generate_latest(registry)
