"""Publishing with receipts, and the live view of a table."""

from stream_q.client.client import Client
from stream_q.client.sync import SyncClient
from stream_q.client.view import LiveRow
from stream_q.transport.mqtt.broker import Broker

__all__ = ["Broker", "Client", "LiveRow", "SyncClient"]
