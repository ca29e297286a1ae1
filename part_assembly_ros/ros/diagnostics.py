"""What the node says of itself on /diagnostics."""

from __future__ import annotations

from dataclasses import dataclass

from diagnostic_msgs.msg import DiagnosticStatus

from ..io.report import summary
from ..session.progress import Progress
from .messages import key_values


@dataclass(frozen=True)
class Health:
    activity: str = "warming up"  # empty while idle
    refusal: str = ""  # why the last cloud or request could not be used
    progress: Progress | None = None
    remark: str = ""  # why the last cloud or request left the plan as it was

    def status(self, name: str, method: str, cloud_age: float | None) -> DiagnosticStatus:
        plan = self.progress.shown if self.progress else None
        if self.refusal:
            level, message = DiagnosticStatus.ERROR, self.refusal
        elif plan:
            level = DiagnosticStatus.WARN if plan.doubts or self.remark else DiagnosticStatus.OK
            message = "; ".join(filter(None, [self.remark, summary(plan), *plan.doubts, *plan.notes]))
        else:
            waiting = "waiting for a cloud" if cloud_age is None else "a cloud has come, and there is no plan yet"
            level, message = DiagnosticStatus.OK, self.activity or waiting
        values = key_values(
            activity=self.activity or "idle",
            method=plan.method if plan else method,
            plan=plan.number if plan else 0,
            solve_seconds=f"{plan.seconds:.3f}" if plan else "",
            cloud_age_seconds="" if cloud_age is None else f"{cloud_age:.1f}",
            ignored_masks=", ".join(str(stray.label) for stray in self.progress.strays) if self.progress else "",
        )
        return DiagnosticStatus(level=level, name=name, hardware_id="none", message=message, values=values)
