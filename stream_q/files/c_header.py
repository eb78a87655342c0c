"""A table's policy as a C header, for a device that acts without a learner."""

import math
import re
from collections.abc import Iterable

from stream_q.core.bins import Bin
from stream_q.core.errors import StreamQError
from stream_q.core.labels import spell
from stream_q.core.policy import best_actions
from stream_q.files.tables import Export

_PLAIN = re.compile(rb"[^A-Za-z0-9 _.,=+\[\]()-]")


def _string(text: str) -> str:
    """A C string literal. Octal escapes leave no room for quotes, comments or trigraphs."""
    return '"' + _PLAIN.sub(lambda m: b"\\%03o" % m[0][0], text.encode()).decode() + '"'


def _array(declaration: str, items: Iterable[str]) -> str:
    body = "".join(f"    {item},\n" for item in items) or "    0\n"  # C has no empty arrays
    return f"static const {declaration}[] = {{\n{body}}};\n"


def _lookup(signature: str, before: str, after: str, equal: str, best: str) -> str:
    return f"""static inline int {signature} {{
    long low = 0, high = STREAM_Q_STATE_COUNT;
    while (low < high) {{
        long middle = low + (high - low) / 2;
        {before}
        if ({equal}) return {best}[middle];
        if ({after}) low = middle + 1; else high = middle;
    }}
    return -1;
}}
""".replace("        \n", "")


def _from_reading(bins: tuple[Bin, ...]) -> str:
    parts, steps = [], []
    for i, each in enumerate(bins):
        prefix = f"{',' if i else ''}{each.field}="
        parts.append(
            _array(
                f"double stream_q_edges_{i}",
                (repr(e if math.isfinite(e) else 0.0) for e in each.edges),
            )
        )
        parts.append(
            _array(f"char *const stream_q_ranges_{i}", (_string(prefix + r) for r in each.ranges))
        )
        steps.append(
            f"    if (reading[{i}] != reading[{i}]) return -1;\n"
            f"    bin = {each.count - 1};\n"
            f"    while (bin > 0 && reading[{i}] < stream_q_edges_{i}[bin]) bin--;\n"
            f"    strcat(state, stream_q_ranges_{i}[bin]);\n"
        )
    size = sum(len(each.field.encode()) + max(map(len, each.ranges)) + 2 for each in bins)
    return "\n".join(parts) + (
        "\n/* The same for a sensor reading, with its fields in the order of the bins. */\n"
        f"static inline int stream_q_action_for_reading(const double reading[{len(bins)}]) {{\n"
        f'    char state[{size}] = "";\n    int bin;\n{"".join(steps)}'
        "    return stream_q_action(state);\n}\n"
    )


def header(table: Export) -> str:
    best = best_actions(table.q, table.visits).tolist()
    if table.settings.interpolates:
        raise StreamQError(
            "A model has no table to look a reading up in. Make one with "
            "`stream-q retrain --method plan --bin ...`, and export that."
        )
    known = [
        (state, action)
        for state, action in zip(table.states, best, strict=True)
        # A C string ends at a NUL, so such a state would answer for another.
        if action >= 0 and "\0" not in spell(state)
    ]
    by_text = sorted(known, key=lambda pair: spell(pair[0]).encode())
    actions, bins = table.settings.actions, table.settings.bins
    if any("\0" in spell(name) for name in (*actions, *(each.field for each in bins))):
        raise StreamQError(
            "An action or a bin has a NUL in its name, which C cannot hold. Use JSON."
        )
    index = "int8_t" if len(actions) < 128 else "int32_t"
    parts = [
        f"/* The policy of a stream_q table after {table.applied} transitions. */\n"
        "#ifndef STREAM_Q_POLICY_H\n#define STREAM_Q_POLICY_H\n\n"
        "#include <stdint.h>\n#include <string.h>\n\n"
        f"#define STREAM_Q_ACTION_COUNT {len(actions)}\n"
        f"#define STREAM_Q_STATE_COUNT {len(known)}L\n",
        _array("char *const stream_q_actions", (_string(spell(action)) for action in actions)),
        _array("char *const stream_q_states", (_string(spell(state)) for state, _ in by_text)),
        _array(f"{index} stream_q_best", (str(action) for _, action in by_text)),
        "/* A state's best action, as an index into stream_q_actions; -1 if none was tried. */\n"
        + _lookup(
            "stream_q_action(const char *state)",
            "int order = strcmp(stream_q_states[middle], state);",
            "order < 0",
            "order == 0",
            "stream_q_best",
        ),
    ]
    if known and all(isinstance(state, int) and abs(state) < 2**31 for state, _ in known):
        parts += [
            _array("int32_t stream_q_ids", (str(state) for state, _ in sorted(known))),
            _array(f"{index} stream_q_best_by_id", (str(action) for _, action in sorted(known))),
            "/* The same for a state that is a number. */\n"
            + _lookup(
                "stream_q_action_for_id(int32_t state)",
                "",
                "stream_q_ids[middle] < state",
                "stream_q_ids[middle] == state",
                "stream_q_best_by_id",
            ),
        ]
    if bins and all(each.count for each in bins):
        parts.append(_from_reading(bins))
    return "\n".join([*parts, "#endif\n"])
