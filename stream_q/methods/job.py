"""Long work on matrices, done in slices so that answers can come between."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from stream_q.methods.chain import Steps


class Job:
    _steps: Steps[None] | None = None

    @property
    def is_running(self) -> bool:
        return self._steps is not None

    def begin(self, steps: Steps[None]) -> None:
        self._steps = steps

    def go_on(self, work: float) -> int:
        """For about so much work. Returns how much it was."""
        done = 0
        if self._steps and work > 0:
            with one_thread():
                while self._steps and done < work:
                    if (step := next(self._steps, None)) is None:
                        self._steps = None
                    done += step or 0
        return done


def one_thread() -> AbstractContextManager[object]:
    """For NumPy's matrices. More threads gain nothing at these sizes, and round differently."""
    limited: AbstractContextManager[object] = _libraries().limit(limits=1)
    return limited


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController  # which other methods do without

    return ThreadpoolController()
