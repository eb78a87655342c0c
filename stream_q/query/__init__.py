"""Questions about stored tables. They only read, and need neither a broker nor a learner."""

from stream_q.advice import require_extra
from stream_q.core.errors import StreamQError, UsageError
from stream_q.core.labels import spell
from stream_q.query.binmap import BinMap, bin_map
from stream_q.query.control import DayReward, days
from stream_q.query.curves import curves, rewards
from stream_q.query.diff import diff
from stream_q.query.evaluate import Evaluation, evaluate
from stream_q.query.history import history
from stream_q.query.layout import layout
from stream_q.query.listings import moment, pins_changed, rejects, snapshots, table_names
from stream_q.query.overview import OverviewRow, overview
from stream_q.query.search import folded
from stream_q.query.status import folder_status, partitions, status, statuses
from stream_q.query.table import TableAt, open_table
from stream_q.query.timeline import Timeline, timeline
from stream_q.store.errors import Damaged

__all__ = [
    "BinMap",
    "Damaged",
    "DayReward",
    "Evaluation",
    "OverviewRow",
    "StreamQError",
    "TableAt",
    "Timeline",
    "UsageError",
    "bin_map",
    "curves",
    "days",
    "diff",
    "evaluate",
    "folded",
    "folder_status",
    "history",
    "layout",
    "moment",
    "open_table",
    "overview",
    "partitions",
    "pins_changed",
    "rejects",
    "require_extra",
    "rewards",
    "snapshots",
    "spell",
    "status",
    "statuses",
    "table_names",
    "timeline",
]
