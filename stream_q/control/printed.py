"""Reading a message as Python prints it, which is what a Home Assistant template sends."""

import ast
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

_DATETIME = re.compile(
    r"(?:datetime\.)?datetime\((?P<numbers>\d+(?:, \d+){2,6})"
    r"(?P<keywords>(?:[^()]|\((?:[^()]|\([^()]{0,99}\)){0,99}+\)){0,99}+)\)"
)
_ZONE_NAME = re.compile(r"(?:ZoneInfo\((?:key=)?|TzInfo |zoneinfo/)'?(?P<name>[\w/+-]+)'")
_OFFSET = re.compile(r"timedelta\((?:days=(?P<days>-?\d+))?(?:, )?(?:seconds=(?P<seconds>\d+))?")
# The second pass of autumn's repeated hour, as zoneinfo and pytz mark it.
_SECOND_PASS = re.compile(r"fold=1| STD>")


def parsed(text: str) -> object:
    """Literals only, so nothing is run. A datetime becomes its ISO text. Raises ValueError."""
    try:
        return ast.literal_eval(_DATETIME.sub(_as_iso, text.strip()))
    except (SyntaxError, TypeError, KeyError, OSError, OverflowError, MemoryError) as error:
        raise ValueError(str(error)) from None


def _as_iso(printed: re.Match[str]) -> str:
    year, month, day, *rest = map(int, printed["numbers"].split(", "))
    hour, minute, second = [*rest, 0, 0, 0][:3]
    keywords = printed["keywords"]
    fold = 1 if _SECOND_PASS.search(keywords) else 0
    time = datetime(year, month, day, hour, minute, second, tzinfo=_zone(keywords), fold=fold)
    return repr(time.isoformat())


def _zone(keywords: str) -> tzinfo | None:
    if "tzinfo=" not in keywords or "tzlocal" in keywords:
        return None
    if named := _ZONE_NAME.search(keywords):
        return ZoneInfo(named["name"])
    if offset := _OFFSET.search(keywords):
        return timezone(timedelta(int(offset["days"] or 0), int(offset["seconds"] or 0)))
    if "utc" in keywords.lower():
        return UTC
    raise ValueError(f"unknown time zone in {keywords}")
