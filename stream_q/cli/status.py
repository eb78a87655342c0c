"""The status of a table and its controller, as people read it."""

from collections import Counter
from itertools import pairwise
from typing import Any

from stream_q.advice import see_rejects
from stream_q.cli.output import counted, label, number, share, size, table
from stream_q.core.labels import printable
from stream_q.core.settings import Settings

Result = dict[str, Any]


def _ago(seconds: float | None) -> str:
    if seconds is None:
        return "never"
    units = (("d", 86_400), ("h", 3600), ("min", 60))
    unit, length = next(((u, s) for u, s in units if seconds >= s), ("s", 1))
    return f"{seconds // length:.0f} {unit} ago"


def _learner(status: Result) -> str:
    from stream_q.query.standing import FROZEN

    if not status["running"]:
        return "stopped"
    if status["outage"] == FROZEN:
        return "not responding"
    return "running" if status["connected"] else "running, with no broker"


def method_of(found: Result) -> str:
    if found.get("plans_ahead"):
        return "plans ahead"
    return Settings(
        method=found["method"], alpha=found["alpha"], gamma=found["gamma"]
    ).describe_method()


def show_status(s: Result) -> None:
    applied = counted(s["applied"], "transition")
    settings = Settings(method=s["method"])
    states = ("states", f"{s['states']:,}, with {share(s['coverage'])} of their actions tried")
    moving = [
        ("TD error", number(s["td_error"])),
        ("policy changing", f"{share(s['policy_change'])} of recently updated states"),
    ]
    rows = [
        ("table", f"{s['table']} ({method_of(s)})"),
        (
            "learner",
            _learner(s),
        ),
        *([("answers", f"none: {s['rival_note']}")] if s["rival_note"] else []),
        ("applied", f"{applied}, {s['rate']:,.1f}/s, last {_ago(s['idle_seconds'])}"),
        *([("pinned", _pinned(s))] if s["pinned"] else []),
        ("rejected", f"{s['rejected']:,}. {see_rejects(s['table'])}" if s["rejected"] else "0"),
        ("duplicates", number(s["duplicates"])),
        *((loss["counter"], f"{loss['count']:,} {loss['meaning']}") for loss in s["losses"]),
        *_control(s["control"]),
        ("episodes", number(s["episodes"])),
        _rewards(s),
        *([] if settings.interpolates else [states]),
        *([] if settings.plans else moving),
        ("drift", s["drift_note"] or "none seen"),
        ("folder on disk", size(s["size_bytes"])),
    ]
    table(None, rows)
    if s["days"]:
        print()
        days = [(d["day"], d["turn"], number(d["reward"]), number(d["steps"])) for d in s["days"]]
        table(("day", "run by", "reward per day", "steps"), days, right=(2, 3))
    if s["predictions"]:
        print("\nOn the latest transitions, before it had learned from them:\n")
        table(
            ("field", "usual error", "of its change explained"),
            map(_prediction, s["predictions"]),
            right=(1, 2),
        )
    for advice in filter(None, (s["ignored_note"], s["hint"], s["prediction_note"])):
        print(f"\n{printable(advice)}")


def _pinned(s: Result) -> str:
    behind = counted(s["applied"] - s["pinned_applied"], "transition")
    return f"answers come from {s['pinned']}, {behind} ago"


def _prediction(each: Result) -> tuple[str, str, str]:
    if each["error"] is None:
        return label(each["field"]), "-", "used" if each["used"] else "not used"
    return label(each["field"]), number(each["error"]), share(each["explained"])


def _control(standing: Result | None) -> list[tuple[str, str]]:
    if not standing:
        return []
    return [
        ("mode", standing["mode"]),
        ("action", _action(standing)),
        *(
            [("last plan" if standing["outage"] else "plan", _plan(standing["plan"]))]
            if standing["plan"]
            else []
        ),
        *_saved(standing),
        *(("problem", problem) for problem in standing["problems"]),
    ]


def _saved(standing: Result) -> list[tuple[str, str]]:
    if standing["savings"]:
        return [("saved", savings_in_words(standing["savings"]))]
    why = standing["why_no_savings"]
    return [("saved", f"no figure: {why}")] if why else []


def _action(standing: Result) -> str:
    if standing["outage"]:
        return f"unknown: {standing['outage']}"
    return f"{label(standing['action'])}, by {label(standing['by'])}: {standing['reason']}"


def _plan(entries: list[Result]) -> str:
    """Each action's share of the coming hours, as a relay's single switches say little."""
    seconds = Counter[str]()
    for entry, later in pairwise(entries):
        seconds[label(entry["action"])] += later["time"] - entry["time"]
    ranges = [
        f"{label(name)} {number(min(values))} to {number(max(values))}"
        for name in entries[0]["readings"]
        for values in [[each["readings"][name] for each in entries if name in each["readings"]]]
    ]
    hours = ", ".join(f"{action} for {each / 3600:.1f} h" for action, each in seconds.most_common())
    return f"in the next day {hours}; it expects {', '.join(ranges)}"


def savings_in_words(savings: Result) -> str:
    amount, low, high = (savings[key] for key in ("amount", "low", "high"))
    text = f"{amount:.3g} ({low:.3g} to {high:.3g}) in {savings['days']:.1f} days"
    if not (size := abs(savings["baseline"])):
        return text
    return f"{text}, which is {amount / size:.1%} ({low / size:.1%} to {high / size:.1%})"


def _rewards(s: Result) -> tuple[str, str]:
    if s["avg_step_reward"] is None:
        return (
            "recent episodes",
            f"return {number(s['avg_reward'])}, length {number(s['avg_steps'])}",
        )
    earlier = s["earlier_step_reward"]
    before = "" if earlier is None else f", and {number(earlier)} in the 1,000 before"
    return (
        "reward per step",
        f"{number(s['avg_step_reward'])} in the last {min(s['applied'], 1000):,}{before}",
    )


def show_statuses(found: list[Result]) -> None:
    keys = ("applied", "rejected", "duplicates", "missing", "episodes", "states", "avg_reward")
    rows = [
        (
            s["table"],
            *(number(s[key]) for key in keys),
            _ago(s["idle_seconds"]),
            "; ".join(
                [word for word in ("drift", "pinned") if s[word]]
                + (s["control"] or {}).get("problems", [])
            ),
        )
        for s in found
    ]
    table(("table", *keys[:-1], "return", "last", ""), rows, right=range(1, 8))
