"""Query results as people read them."""

from collections import Counter
from datetime import date
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from stream_q.advice import see_rejects
from stream_q.cli.output import counted, label, local_time, number, share, size, table
from stream_q.core.labels import listing, printable
from stream_q.core.settings import FIELDS, Settings

if TYPE_CHECKING:
    from stream_q.files.logs_in import Account
    from stream_q.files.tables import Export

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


def _how(found: Result) -> str:
    if found.get("plans_ahead"):
        return "plans ahead"
    return Settings(
        method=found["method"], alpha=found["alpha"], gamma=found["gamma"]
    ).describe_method()


def status(s: Result) -> None:
    applied = counted(s["applied"], "transition")
    settings = Settings(method=s["method"])
    states = ("states", f"{s['states']:,}, with {share(s['coverage'])} of their actions tried")
    moving = [
        ("TD error", number(s["td_error"])),
        ("policy changing", f"{share(s['policy_change'])} of recently updated states"),
    ]
    rows = [
        ("table", f"{s['table']} ({_how(s)})"),
        (
            "learner",
            _learner(s),
        ),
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
        return label(each["field"]), "-", "a label" if each["used"] else "not used"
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
        *([("saved", _saved(standing["savings"]))] if standing["savings"] else []),
        *(("problem", problem) for problem in standing["problems"]),
    ]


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


def _saved(savings: Result) -> str:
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


def statuses(found: list[Result]) -> None:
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


def snapshots(found: Result) -> None:
    def event(e: Result) -> str:
        what = f"to {e['to']:,}" if "to" in e else _how(e)
        return "the clock was set back" if e["kind"] == "clock" else f"{e['kind']}: {what}"

    marks = [(e, event(e)) for e in found["events"]]
    marks += [
        (s, f"snapshot: {size(s['bytes'])}" + (", kept for good" if s["pinned"] else ""))
        for s in found["snapshots"]
    ]
    marks += [(t, f"tag: {t['name']}") for t in found["tags"]]
    marks += [(p, f"pin: {p['name'] or 'none'}") for p in found["pins"]]
    marks.sort(key=lambda mark: (mark[0]["applied"], mark[0]["time"]))
    rows = [(number(mark["applied"]), local_time(mark["time"]), text) for mark, text in marks]
    table(("applied", "time", "what"), rows, right=[0])
    print(f"\n--at takes any count from {found['first_kept']:,} to {found['applied']:,}.")


def best(found: Result, actions: list[Any]) -> None:
    state = label(found["state"])
    if not found["known"] and found.get("distance") is not None:
        print(f"{state} is far from all data, so `act` gives the fallback. {_nearness(found)}")
    elif not found["known"]:
        print(f"State {state} is unknown: no transition has had it.")
    elif found["action"] is None:
        print(f"State {state}: no action has been tried there.")
    else:
        lead = (
            "the only one tried"
            if found["margin"] is None
            else f"ahead by {number(found['margin'])}"
        )
        print(
            f"State {state}: action {label(found['action'])}, value {number(found['value'])}, "
            f"{lead}.\n"
        )
        cells = zip(actions, found["q"], found["action_visits"], strict=True)
        rows = [(label(a), number(q) if n or q else "untried", _visits(n, q)) for a, q, n in cells]
        table(("action", "value", "visits"), rows, right=(1, 2))
        if "next" in found:
            _expectation(found)
        elif expects := found.get("expects"):
            following = ",".join(
                f"{name}={value:.15g}" for name, value in expects["reading"].items()
            )
            print(
                f"\n{_nearness(found)} Visits count those near it.\nAfter action "
                f"{label(found['action'])} it expects {printable(following)}, a reward of "
                f"{number(expects['reward'])}, and the end with a chance of "
                f"{share(expects['end'])}."
            )


def _nearness(found: Result) -> str:
    return f"The nearest real reading is {found['distance']:.2g} standard deviations away."


def _visits(count: int, imported: object) -> str:
    return "imported" if imported and not count else number(count)


def _expectation(found: Result) -> None:
    print()
    if found["confidence"] is not None:
        sure = share(min(found["confidence"], 0.99))
        print(f"It is {sure} sure that no other tried action is better.")
    if not found["next"]:
        print("The value was imported, so it does not know what follows.")
        return
    print(f"After action {label(found['action'])} it expects:\n")
    rows = [
        (
            share(each["probability"]),
            "the end" if each["done"] else label(each["state"]),
            number(each["reward"]),
        )
        for each in found["next"]
    ]
    table(("chance", "next state", "reward"), rows, right=(0, 2))


_VERDICTS = {
    "better": "The policy is better than the behaviour in the data.",
    "worse": "The policy is worse than the behaviour in the data.",
    "not enough evidence": "There is not enough evidence that the policy is better or worse.",
}


def _trial(verdict: str, trial: Result) -> None:
    pairs = counted(trial["pairs"], "pair")
    if trial["difference"] is None:
        print(f"There is not enough evidence yet. The trial has {pairs} of blocks, and needs 3.")
        return
    print(_VERDICTS[verdict].replace("the behaviour in the data", "the baseline"), end="\n\n")
    interval = f"{number(trial['low'])} to {number(trial['high'])}"
    rows = [
        (f"the {name}", number(trial[name]), interval * (name == "difference"))
        for name in ("policy", "baseline", "difference")
    ]
    table(("", f"reward per {trial['per']}", "90% interval"), rows, right=[1])
    print(f"\nMeasured in a trial of {pairs} of blocks.")


def evaluation(found: Result) -> None:
    _verdict(found)
    if (trial := found["trial"]) and not trial["current"] and trial["difference"] is not None:
        print(
            f"\nAn earlier trial, which ended on {date.fromtimestamp(trial['ended'])}, measured a "
            f"difference of {number(trial['difference'])} per {trial['per']} "
            f"({number(trial['low'])} to {number(trial['high'])})."
        )
    if pinned := found["pinned"]:
        print(f"\n{printable(pinned['summary'])}")


def _verdict(found: Result) -> None:
    if found["trial"] and found["trial"]["current"]:
        _trial(found["verdict"], found["trial"])
        return
    rival = "the baseline" if found["measure"] == "reward per day" else "the behaviour in the data"
    print(_VERDICTS[found["verdict"]].replace("the behaviour in the data", rival))
    if found["because"]:
        print(printable(found["because"]))
    if ahead := found["ahead"]:
        print(f"\nIt would have saved {_saved(ahead['savings'])}. The intervals are for 90%.")
        for each in ahead["predictions"]:
            print(
                f"On days that it had not seen, it predicted {each['input']} three hours ahead to "
                f"within {each['error']:.2g}. Expecting no change gives "
                f"{each['error_of_no_change']:.2g}."
            )
        return
    if found["value"] is None:
        return
    print()
    rows = [
        (name, number(found[value]), f"{number(found[low])} to {number(found[high])}")
        for name, (value, low, high) in {
            "the policy": ("value", "low", "high"),
            "in the data": ("logged", "logged_low", "logged_high"),
        }.items()
    ]
    table(("", found["measure"], "90% interval"), rows, right=[1])
    really = (
        f"Gamma is {found['gamma']:g}. The logged episodes really returned "
        f"{number(found['observed'])} on average, with no discount.\n"
    )
    print(
        f"\n{really if found['measure'] == 'discounted return' else ''}Scored on "
        f"{counted(found['transitions'], 'transition')}, which cover {share(found['support'])} of "
        "the policy's steps."
    )
    if found["more_data"] and found["logged_actions"] > 1:
        print("\nMore data would help most here:\n")
        rows = [
            (label(w["state"]), label(w["action"]), number(w["transitions"]))
            for w in found["more_data"]
        ]
        table(("state", "action", "transitions"), rows, right=[2])


def show(found: Result) -> None:
    actions = found["actions"] if len(found["actions"]) <= 10 else []
    rows = [
        (
            label(row["state"]),
            label(row["action"]),
            number(row["value"]),
            number(row["margin"]),
            _visits(sum(row["action_visits"]), row["imported"]),
            *(
                number(row["q"][i]) if action not in row["untried"] else "-"
                for i, action in enumerate(actions)
            ),
        )
        for row in found["rows"]
    ]
    heads = ("state", "best", "value", "margin", "visits", *(f"Q({label(a)})" for a in actions))
    table(heads, rows, right=range(2, len(heads)))
    more = f" Page {found['page']} of {found['pages']:,}: see --page." if found["pages"] > 1 else ""
    print(
        f"\n{counted(found['matching'], 'state')} after "
        f"{counted(found['applied'], 'transition')}; - is untried.{more}"
    )


def history(found: Result) -> None:
    state = label(found["state"])
    if not found["known"] and not found["updates"]:
        print(f"State {state} is unknown: no transition has had it.")
        return
    print(
        f"State {state}: {counted(found['updates'], 'update')}, "
        f"{counted(found['change_count'], 'change')} of best action.\n"
    )
    points, actions = found["values"], found["actions"][:10]
    shown = points[:: max(len(points) // 10, 1)]
    shown += points[-1:] if shown[-1] is not points[-1] else []
    rows = [
        (
            number(p["applied"]),
            *(number(q if i in p["tried"] else None) for i, q in enumerate(p["q"][:10])),
        )
        for p in shown
    ]
    table(("applied", *(f"Q({label(a)})" for a in actions)), rows, right=range(11))

    def cause(change: Result) -> str:
        if not (t := change["transition"]):
            return str(change["cause"])
        action, following = label(t["action"]), label(t["next_state"])
        step = f"action {action}, reward {number(t['reward'])}, to {following}"
        return f"{step}, done" if t["done"] else step

    if changes := found["changes"]:
        print()
        table(
            ("applied", "time", "best action", "because of"),
            [
                (
                    number(c["applied"]),
                    local_time(c["time"]),
                    f"{label(c['from'])} -> {label(c['to'])}",
                    cause(c),
                )
                for c in changes
            ],
            right=[0],
        )


def diff(found: Result) -> None:
    a, b = (f"{label(side['table'])}@{side['applied']}" for side in (found["a"], found["b"]))
    print(
        f"From {a} to {b}, the best action differs in {found['policy_changed']:,} of "
        f"{found['states']:,} states, and {found['values_changed']:,} values differ."
    )
    if found["a"]["pinned"]:
        print(f"Answers still come from {a}. `stream-q evaluate` says whether it is overtaken.")
    if changes := found["policy_changes"]:
        print()
        table(
            ("state", "best was", "best is"),
            [[label(c[k]) for k in ("state", "from", "to")] for c in changes],
        )
    if changes := found["value_changes"]:
        print()
        rows = [
            (label(c["state"]), label(c["action"]), number(c["from"]), number(c["to"]))
            for c in changes
        ]
        table(("state", "action", "value was", "value is"), rows, right=(2, 3))


def rejects(found: list[Result]) -> None:
    if not found:
        print("No rejects.")
    for reject in found:
        print(
            f"{local_time(reject['time'])}  {label(reject['topic'])}\n  {label(reject['reason'])}"
        )
        if reject["payload"]:
            print(f"  {label(reject['payload'])}{' ... (cut)' * ('cut' in reject)}")


def account(read: "Account") -> None:
    """Which column became which field, beside the first transition."""
    columns, first = dict(read["columns"]), read["first"] or {}
    sources = {
        field: listing([path] if isinstance(path, str) else path) for field, path in columns.items()
    }
    if read["joined"]:
        sources["next_state"] = "(the next row's state)"
    unnamed = "(none)" if columns else "(by position)"
    values = {f: str(v).lower() if isinstance(v, bool) else label(v) for f, v in first.items()}
    if "terminated" in sources and "done" not in sources:
        sources["done"] = sources.pop("terminated")
    rows = [
        (f, sources.get(f, unnamed), values.get(f, ""))
        for f in dict.fromkeys([*FIELDS[:5], *sources])
    ]
    print(f"Reading {label(read['file'])}:\n")
    table(("field", "column", "first transition"), rows)
    print(f"\nNot used: {listing(read['unused'], 20)}.\n" if read["unused"] else "")


def imported(name: str, start: "Export") -> None:
    print(f"{label(name)} has the actions {listing(start.settings.actions)}.")
    if start.states:
        values = listing(map(number, start.q[0].tolist()))
        print(f"Its first state is {label(start.states[0])}, with the values {values}.")
