"""The loop of a build: look, carry out the step that is offered, and say so."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Protocol

from .executor import Executor, Step, StepError

ATTEMPTS = 5  # at one part, those that only lay it down included
LOOKS = 3  # without a step on offer


class Guide(Protocol):
    """The assembler, as the executor knows it."""

    def next_step(self) -> Step | None:
        """From a new frame; None once every part is done. Raises a StepError if there is no step to take."""

    def step_done(self) -> None: ...


def build(executor: Executor, guide: Guide, say: Callable[[str], None]) -> StepError | None:
    """Returns what stopped it, if anything did: the first failure since the last step that went well."""
    attempts, failures, looks = Counter[int](), list[StepError](), 0
    while looks < LOOKS:
        try:
            looks += 1
            if (step := guide.next_step()) is None:
                return None
            if attempts[step.label] >= ATTEMPTS:
                failures.append(StepError("contact", f"part {step.label} is not seen at its target"))
                break
            attempts[step.label] += 1
            looks = 0
            say(f"part {step.label}: {step.joint}")
            if executor.carry_out(step, attempts[step.label] - 1 if failures else 0):
                failures.clear()
                guide.step_done()
        except StepError as error:
            say(f"  {error}")
            failures.append(error)
    return failures[0]
