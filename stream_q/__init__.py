"""Exact, crash-proof Q-learning from live MQTT streams."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stream_q.client import Broker, Client, SyncClient
    from stream_q.core.errors import StreamQError
    from stream_q.files.policy import Policy, load_policy
    from stream_q.jobs.from_python import train
    from stream_q.methods.function import q_learning
    from stream_q.query import open_table
    from stream_q.service.learner import Learner

__all__ = [
    "Broker",
    "Client",
    "Learner",
    "Policy",
    "StreamQError",
    "SyncClient",
    "load_policy",
    "open_table",
    "q_learning",
    "train",
]

_HOMES = {
    "Broker": "client",
    "Client": "client",
    "Learner": "service.learner",
    "Policy": "files.policy",
    "StreamQError": "core.errors",
    "SyncClient": "client",
    "load_policy": "files.policy",
    "open_table": "query",
    "q_learning": "methods.function",
    "train": "jobs.from_python",
}


def __getattr__(name: str) -> object:
    # Loaded on first use, so that a query does not pay for importing the MQTT stack.
    if name not in _HOMES:
        raise AttributeError(f"module 'stream_q' has no attribute {name!r}")
    return getattr(import_module(f"stream_q.{_HOMES[name]}"), name)
