"""Pictures of a table: learning curves, the policy, a heat map for each action, comparisons."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure, FigureBase
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from stream_q.core.bins import places_in, sort_key
from stream_q.core.errors import UsageError
from stream_q.core.grid import ARROWS, STEPS
from stream_q.core.labels import Label, order, printable, spell
from stream_q.query.binmap import BinMap, bin_map
from stream_q.query.curves import Curves, Rewards, curves, rewards
from stream_q.query.layout import GridLayout, layout
from stream_q.query.table import TableAt, demand_values, open_table
from stream_q.store.moments import When

KINDS = ("overview", "curves", "policy", "heatmap")
_MOST_TABLES = 8
_MOST_STATES, _MOST_ACTIONS = 25, 20
_GROUND = {"H": ("#3b3b3b", "H"), "G": ("#f2c14e", "G"), "#": ("#9aa0a6", "")}
_STYLE: Any = {
    "text.parse_math": False,  # labels are text, even with a $ in them
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
}


class _Subject(NamedTuple):
    table: TableAt
    curves: Curves
    layout: GridLayout | None
    rewards: Rewards

    @property
    def title(self) -> str:
        return f"{_text(self.table.name)} ({self.table.settings.describe_method()})"


def plot(
    data: Path,
    tables: Sequence[str],
    output: Path,
    kind: str = "overview",
    at: When = None,
    grid: str | None = None,
) -> None:
    """Draw one table, or several beside each other, as PNG or SVG."""
    if kind not in KINDS:
        raise UsageError(f"Draw one of {', '.join(KINDS)}, and name the file with --output.")
    if output.suffix.lower() not in (".png", ".svg"):
        raise UsageError(f"--output must end in .png or .svg, which {output} does not.")
    if len(tables) > _MOST_TABLES:
        raise UsageError(f"Compare at most {_MOST_TABLES} tables at a time.")
    opened = [open_table(data, name, at) for name in tables]
    if kind == "overview" and any(each.settings.plans_ahead for each in opened):
        kind = "curves"
    for each in opened if kind != "curves" else ():
        demand_values(each.settings)
    subjects = [
        _Subject(
            t, curves(data, t.name, t.applied), layout(t, grid), rewards(data, t.name, t.applied)
        )
        for t in opened
    ]
    rows: list[tuple[float, Any, Any]] = []
    if kind == "curves" or (kind == "overview" and any(t.applied for t in opened)):
        has_episodes = any(len(subject.curves.episode) for subject in subjects)
        rows.append((3.0, _curves if has_episodes else _rewards, subjects))
    if kind in ("overview", "policy"):
        rows.append((4.6 if len(subjects) < 3 else 3.4, _policies, subjects))
    if kind == "heatmap" or (kind == "overview" and len(subjects) == 1):
        rows += [(3.0 if subject.layout else 4.6, _heat_maps, subject) for subject in subjects]
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        heights = [height for height, _, _ in rows]
        figure = Figure((max(11, 2.8 * len(subjects)), sum(heights)), dpi=120, layout="constrained")
        parts = figure.subfigures(len(rows), 1, squeeze=False, height_ratios=heights)
        for part, (_, draw, subject) in zip(parts[:, 0], rows, strict=True):
            draw(part, subject)
        figure.savefig(output)


def _text(value: Label, most: int = 40) -> str:
    text = printable(spell(value))
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _curves(part: FigureBase, subjects: Sequence[_Subject]) -> None:
    panels = part.subplots(1, 2)
    few = max(len(subject.curves.episode) for subject in subjects) < 30
    style: dict[str, Any] = {"lw": 1.3, "marker": "." if few else None}
    for axes, field, name in zip(panels, ("reward", "steps"), ("Reward", "Steps"), strict=True):
        lines = [
            axes.plot(s.curves.episode, getattr(s.curves, field), **style)[0] for s in subjects
        ]
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        axes.set(title=f"{name} per episode (100-episode average)", xlabel="episode")
        axes.grid(alpha=0.25)
    if len(subjects) > 1:
        panels[1].legend(lines, [subject.title for subject in subjects], frameon=False)


def _rewards(part: FigureBase, subjects: Sequence[_Subject]) -> None:
    axes = part.subplots()
    lines = [axes.plot(s.rewards.applied, s.rewards.reward, lw=1.3)[0] for s in subjects]
    axes.set(
        title=f"Reward per step ({subjects[0].rewards.window:,}-step average)", xlabel="transitions"
    )
    axes.grid(alpha=0.25)
    if not any(len(subject.rewards.applied) for subject in subjects):
        _say(axes, "No transitions yet")
    if len(subjects) > 1:
        axes.legend(lines, [subject.title for subject in subjects], frameon=False)


def _say(axes: Axes, text: str) -> None:
    axes.text(0.5, 0.5, text, ha="center", transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def _policies(part: FigureBase, subjects: Sequence[_Subject]) -> None:
    for axes, subject in zip(
        part.subplots(1, len(subjects), squeeze=False)[0], subjects, strict=True
    ):
        if subject.layout:
            image = _grid(axes, subject.layout, subject.table.values)
            _arrows(axes, subject.layout)
            part.colorbar(
                image,
                cax=axes.inset_axes((1.03, 0.1, 0.04, 0.8)),
                label="value" if len(subjects) == 1 else "",
            )
        elif subject.table.states and (found := bin_map(subject.table)):
            _bins(axes, found)
        else:
            _bars(axes, subject.table)
        axes.set_title(f"Policy of {subject.title}" if len(subjects) == 1 else subject.title)


def _grid(
    axes: Axes, on: GridLayout, figures: NDArray[np.float64], norm: Normalize | None = None
) -> Any:
    image = axes.imshow(
        on.spread(figures), cmap="viridis" if norm else "GnBu", norm=norm, alpha=0.85
    )
    size = min(14, 70 / max(on.grid.width, on.grid.height) + 2)
    for row, line in enumerate(on.grid.rows):
        for column, kind in enumerate(line):
            if kind in _GROUND:
                colour, sign = _GROUND[kind]
                axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, color=colour, lw=0))
                ink = "white" if kind == "H" else "black"
                axes.text(column, row, sign, ha="center", va="center", color=ink, size=size)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)
    return image


def _arrows(axes: Axes, on: GridLayout) -> None:
    if on.path:
        rows, columns = zip(*on.path, strict=True)
        axes.plot(columns, rows, color="#ff7f0e", lw=7, alpha=0.8, solid_capstyle="round", zorder=2)
    arrows = [(c, r, *STEPS[on.grid.moves[action]][::-1]) for (r, c), action in on.policy.items()]
    if arrows:
        style: dict[str, Any] = {
            "angles": "xy",
            "scale_units": "xy",
            "units": "xy",
            "pivot": "middle",
        }
        axes.quiver(*zip(*arrows, strict=True), scale=1.9, width=0.045, zorder=3, **style)


def _bins(axes: Axes, found: BinMap) -> None:
    hatched: dict[str, Any] = {
        "facecolor": "white",
        "edgecolor": "#c4cad1",
        "hatch": "///",
        "lw": 0.5,
    }
    looks: dict[Label, dict[str, Any]] = {
        a: {"facecolor": f"C{n % 10}", "edgecolor": "white", "alpha": 0.7}
        for n, a in enumerate(found["actions"])
    }
    for row, line in enumerate(found["cells"]):
        for column, cell in enumerate(line):
            look = hatched if cell["action"] is None else looks[cell["action"]]
            axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, **look))
    used = {cell["action"] for line in found["cells"] for cell in line}
    otherwise = found["otherwise"]
    key = [Patch(label=_text(action), **look) for action, look in looks.items() if action in used]
    fallback = "no fallback" if otherwise is None else f"falls back to {_text(otherwise)}"
    key.append(Patch(label=f"not visited: {fallback}", **hatched))
    axes.legend(
        key,
        [str(each.get_label()) for each in key],
        loc="upper center",
        bbox_to_anchor=(0.5, -0.3),
        ncols=4,
        frameon=False,
    )
    across = found["axes"][found["across"]]
    down = None if found["down"] is None else found["axes"][found["down"]]
    fixed = [
        f"{each['field']}={each['shown']}" for each in found["axes"] if each["shown"] is not None
    ]
    axes.set_xticks(
        range(len(across["places"])), map(_text, across["places"]), rotation=45, ha="right", size=8
    )
    axes.set_yticks(
        range(len(down["places"]) if down else 0),
        map(_text, down["places"] if down else ()),
        size=8,
    )
    where = f", where {', '.join(fixed)}" if fixed else ""
    axes.set_xlabel(_text(across["field"] + where, 100))
    axes.set_ylabel(_text(down["field"]) if down else "")
    axes.set(xlim=(-0.5, len(across["places"]) - 0.5), ylim=(len(found["cells"]) - 0.5, -0.5))


def _busiest(table: TableAt) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = table.show(sort="visits", limit=_MOST_STATES)["rows"]
    rows = [row for row in rows if row["action"] is not None]
    binned = bool(table.settings.bins)
    return sorted(rows, key=lambda row: order(sort_key(row["state"]) if binned else row["state"]))


def _name_states(axes: Axes, table: TableAt, rows: list[dict[str, Any]]) -> None:
    """A binned state is long, so its fields are named once, beside the axis."""
    names = [row["state"] for row in rows]
    if bins := table.settings.bins:
        names = [" | ".join(places_in(name)) for name in names]
        axes.set_ylabel(_text(" | ".join(each.field for each in bins), 70))
    axes.set_yticks(range(len(rows)), [_text(name, 70 if bins else 40) for name in names], size=8)


def _bars(axes: Axes, table: TableAt) -> None:
    rows = _busiest(table)
    if not rows:
        return _say(axes, "No transitions yet")
    colours = [f"C{table.actions.index(row['action']) % 10}" for row in rows]
    bars = axes.barh(range(len(rows)), [row["value"] for row in rows], color=colours)
    axes.bar_label(bars, [_text(row["action"]) for row in rows], padding=3, size=8)
    _name_states(axes, table, rows)
    axes.set(xlabel=f"best action and its value in the {len(rows)} most visited states")
    axes.margins(x=0.12, y=0.01)
    return axes.invert_yaxis()


def _heat_maps(part: FigureBase, subject: _Subject) -> None:
    table, on = subject.table, subject.layout
    part.suptitle(f"Values of {subject.title}; blank where untried", size=10)
    tried = np.where(table.tried, table.q, np.nan)
    if np.isnan(tried).all():
        return _say(part.subplots(), "No transitions yet")
    if on:
        panels, norm = part.subplots(1, 4), Normalize(np.nanmin(tried), np.nanmax(tried))
        for column, axes in enumerate(panels):
            image = _grid(axes, on, tried[:, column], norm)
            axes.set_title(f"action {_text(table.actions[column])} {ARROWS[on.grid.moves[column]]}")
    else:
        rows, panels = _busiest(table), part.subplots()
        columns = np.sort(np.argsort(-table.visits.sum(axis=0), kind="stable")[:_MOST_ACTIONS])
        matrix = np.array(
            [
                np.where(np.logical_or(row["action_visits"], row["q"]), row["q"], np.nan)
                for row in rows
            ]
        )
        image = panels.imshow(matrix[:, columns], cmap="viridis", aspect="auto")
        panels.set_xticks(range(len(columns)), [_text(table.actions[column]) for column in columns])
        _name_states(panels, table, rows)
    part.colorbar(image, ax=panels, shrink=0.8, pad=0.02)
    return None
