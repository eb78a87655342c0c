"""Query results as people read them."""

from datetime import date
from typing import TYPE_CHECKING, Any

from stream_q.cli.output import counted, label, local_time, number, share, size, table
from stream_q.cli.status import Result, method_of, savings_in_words
from stream_q.core.labels import listing, printable
from stream_q.core.settings import FIELDS

if TYPE_CHECKING:
    from stream_q.files.logs_in import Account
    from stream_q.files.tables import Export


def snapshots(found: Result) -> None:
    def event(e: Result) -> str:
        what = f"to {e['to']:,}" if "to" in e else method_of(e)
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
        saved = savings_in_words(ahead["savings"])
        print(f"\nIt would have saved {saved}. The intervals are for 90%.")
        for each in (*ahead["predictions"], ahead["reward_prediction"]):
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
