"""Comparing what a guide's commands print with what it shows, where runs differ."""

import re

NUMBER = re.compile(r"[-+]?\d(?:[\d.,]*\d)?(?:e-\d+)?")
FACTOR = 3  # by which a figure may differ from the guide's
# What the clock, the disk or a random draw decides. The text around it must still match, and so
# must the sign of a young model's values, whose size varies fivefold between runs.
BY_CHANCE = re.compile(
    r"\d{4}-\d\d-\d\d [\d:]+"
    r"|(?<=transitions, )\S+/s, last \S+"
    r"|\S+ [kM]B"
    r"|O(N|FF), by .*"
    r"|(?<=Freed )\S+"
    r"|(?<=: action )\d|(?<=After action )\d|(?<=ahead by )\S+"
    r"|(?<=reading is )\S+|(?<=x2=)\S+(?=, a reward)"
    r"|(?<=greedy return -)\S+|(?<=, value -)\S+"
)
# Rows of a model's tables: only the sign of a value, and the share of a change that is explained.
ACTION_ROW = re.compile(r"^\d (-?)\S+ \d+$")
ACCURACY_ROW = re.compile(r"^(x\d|the reward) \S+ ")


def lines_of(text):
    lines = []
    for line in filter(None, text.splitlines()):
        line = " ".join(line.split())
        line = ACTION_ROW.sub(r"? \1? ?", line)
        line = ACCURACY_ROW.sub(r"\1 ? ", line)
        lines.append(BY_CHANCE.sub("?", line))
    return lines


def is_near(printed, shown):
    if shown == 0:
        return printed == 0
    return 1 / FACTOR <= printed / shown <= FACTOR


def is_alike(printed, shown):
    """The same words, and figures of the same sign and about the same size."""
    if NUMBER.sub("#", printed) != NUMBER.sub("#", shown):
        return False
    pairs = zip(figures_in(printed), figures_in(shown), strict=True)
    return all(is_near(*pair) for pair in pairs)


def figures_in(line):
    return [float(number.replace(",", "")) for number in NUMBER.findall(line)]


def unmatched(printed, shown):
    """The lines of either text that have no like in the other."""
    printed_lines = lines_of(printed)
    shown_lines = lines_of(shown)
    extra = [p for p in printed_lines if not any(is_alike(p, s) for s in shown_lines)]
    missing = [s for s in shown_lines if not any(is_alike(p, s) for p in printed_lines)]
    return extra + missing
