"""The kit's one table: what was predicted, and what happened."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field

AGREES, DISAGREES, NOT_RUN = "ok", "DISAGREES", "not run"


@dataclass
class Table:
    rows: list[tuple[str, str, str, str]] = field(default_factory=list)
    details: list[str] = field(default_factory=list)

    def add(
        self, what: str, predicted: str, observed: str, agrees: bool, output: str = ""
    ) -> None:
        print(f"{what}: {observed}", file=sys.stderr, flush=True)
        self.rows.append((what, predicted, observed, AGREES if agrees else DISAGREES))
        if not agrees:
            self.note(what, output)

    def note(self, what: str, output: str) -> None:
        if output:
            self.details.append(f"--- {what}\n{output.strip()[-2000:]}")

    def leave_out(self, what: str, predicted: str) -> None:
        self.rows.append((what, predicted, "", NOT_RUN))

    def count(self, result: str) -> int:
        return sum(row[3] == result for row in self.rows)

    def render(self) -> str:
        rows = [("what", "predicted", "observed", "result"), *self.rows]
        widths = [max(len(row[column]) for row in rows) for column in range(4)]
        lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
        lines.insert(1, "|" + "|".join("-" * (width + 2) for width in widths) + "|")
        totals = f"{self.count(AGREES)} agree, {self.count(DISAGREES)} disagree, {self.count(NOT_RUN)} not run"
        return "\n".join([*self.details, *lines, totals])
