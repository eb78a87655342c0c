"""The access list of a broker on a network: who may read and write which topics."""

from collections.abc import Iterable, Mapping

from stream_q.core.settings import Settings
from stream_q.transport.mqtt.topics import Topics

_ROLES = {
    "learner": """\
topic readwrite {prefix}/#
topic read $SYS/#
""",
    "device": """\
# Sends transitions and requests, and hears the replies. The last three lines are for `doctor`.
topic write {prefix}/+/transitions
topic write {prefix}/+/observe/+
topic write {prefix}/+/act/+
topic write {prefix}/+/read/+
topic read {prefix}/+/action/+
topic read {prefix}/+/receipts/+
topic read {prefix}/+/rows/+
topic read {prefix}/_learners/+
topic read $SYS/broker/version
topic read $SYS/broker/publish/messages/dropped
""",
    "reader": """\
# Sees the tables, and cannot change them.
topic write {prefix}/+/read/+
topic read {prefix}/+/rows/+
topic read {prefix}/+/status
topic read {prefix}/+/decision
topic read {prefix}/_learners/+
topic read $SYS/broker/version
topic read $SYS/broker/publish/messages/dropped
""",
    "operator": """\
# A person, or Home Assistant. No other user but the learner can change a controller's mode.
topic write {prefix}/+/mode
topic read {prefix}/+/status
topic read {prefix}/+/decision
topic read {prefix}/_learners/+
""",
}
_DOCTOR = """\
# For `stream-q doctor`, under any of these users.
pattern readwrite {prefix}/_learners/doctor/%u/+
"""
ROLES = tuple(_ROLES)


def access_list(prefix: str, controllers: Iterable[Settings]) -> str:
    more: dict[str, dict[str, None]] = {role: {} for role in ROLES}
    for settings in controllers:
        for role, lines in _grants(settings, prefix).items():
            more[role] |= dict.fromkeys(f"topic {line}\n" for line in lines)
    parts = [
        f"user {role}\n{text.format(prefix=prefix)}{''.join(more[role])}"
        for role, text in _ROLES.items()
    ]
    return "\n".join([*parts, _DOCTOR.format(prefix=prefix)])


def _grants(settings: Settings, prefix: str) -> Mapping[str, list[str]]:
    if not (control := settings.control):
        return {}
    commanded = control.command_topics
    heard = [topic for topic in settings.heard_topics if control.confirm or topic not in commanded]
    home = ["readwrite homeassistant/#"] if control.home_assistant else []
    reading = [*(f"read {t}" for t in heard), *(f"readwrite {t}" for t in commanded), *home]
    answers = [f"read {prefix}/+/decision"] if control.clock else []
    claims = Topics(prefix=prefix).claims
    return {
        "learner": [*reading, *(f"readwrite {topic}" for topic in claims)],
        "device": [*(f"write {t}" for t in heard), *(f"read {t}" for t in commanded), *answers],
        "operator": [*reading, *(f"read {topic}" for topic in claims)],
    }
