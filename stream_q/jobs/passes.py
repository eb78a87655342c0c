"""Getting more out of transitions than one pass of the rule does: further passes, or a plan."""

from dataclasses import dataclass
from typing import NamedTuple

from stream_q.core.errors import UsageError
from stream_q.core.settings import PLAN, Options, Settings
from stream_q.files.logs_in import Progress
from stream_q.jobs.editing import Editor


@dataclass(frozen=True)
class Repeats:
    """`count` passes in all. `until_stable` asks for a plan instead, which needs none."""

    count: int | None = None
    until_stable: bool = False

    def __post_init__(self) -> None:
        if self.count is not None and self.count < 1:
            raise UsageError(f"--passes must be at least 1, not {self.count}.")

    @property
    def most(self) -> int:
        return 1 if self.until_stable else self.count or 1

    def with_method(self, options: Options) -> Options:
        if not self.until_stable:
            return options
        if not Settings().updated({"method": options.get("method", PLAN)}).plans:
            raise UsageError("--until-stable makes a plan. To repeat Q-learning, use --passes.")
        return {**options, "method": PLAN}


class Outcome(NamedTuple):
    passes: int
    stable: bool | None  # None unless the table has a plan


def repeat(editor: Editor, span: int, passes: Repeats, progress: Progress) -> Outcome:
    """Go over the last `span` transitions again. `editor.note_passes` follows."""
    if editor.live.settings.plans:
        if passes.most > 1:
            raise UsageError(
                "Passes do not change a plan. Add --method q-learning, or leave out --passes."
            )
        return Outcome(1, True)
    count = passes.most if span else 1
    editor.compiler.expect(span * (count - 1))
    for done in range(2, count + 1):
        editor.repeat_pass(span, span)
        progress("Passes", done, count)
    return Outcome(count, None)
