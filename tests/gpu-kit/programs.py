"""Runs the kit's programs, and reads what they print."""

from __future__ import annotations

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TIME_LIMIT_SECONDS = 180
# No signal has this number.
TIMED_OUT = -1000


@dataclass
class Ran:
    status: int
    stdout: str
    stderr: str
    # Under the names by which they were asked for.
    loaded: list[Path]

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    def value(self, label: str) -> str:
        """One of the example's rows."""
        match = re.search(rf"^{label}  +(.*)$", self.stdout, re.MULTILINE)
        return match.group(1) if match else ""

    def json(self) -> dict[str, Any]:
        try:
            document: dict[str, Any] = json.loads(self.stdout)
        except ValueError:
            raise RuntimeError(
                f"torch-link-guard ended with {self.status}: {self.output}"
            ) from None
        return document

    def trial(self) -> dict[str, Any]:
        """The trial in the JSON of `doctor`, or of `check` for one file."""
        trial: dict[str, Any] = self.json().get("files", [self.json()])[0]["trial"]
        return trial

    def trial_message(self) -> str:
        """What libtorch said as the trial of `check` failed."""
        found = self.json()["files"][0]["diagnostics"]
        evidence = [item for each in found for item in each["evidence"]]
        return "\n".join(
            item["text"] for item in evidence if item["label"] == "message"
        )

    def errors(self) -> list[str]:
        """The codes in the JSON of `check`, `doctor` or `bundle`."""
        reports = self.json().get("files", [self.json()])
        found = [each for report in reports for each in report.get("diagnostics", [])]
        return sorted({each["code"] for each in found if each["severity"] == "error"})


def environment() -> dict[str, str]:
    """Only what leads to the driver, so that nothing else can supply a library."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in ("PATH", "CUDA_VISIBLE_DEVICES")
    }
    folders = re.split("[:;]", os.environ.get("LD_LIBRARY_PATH", ""))
    kept["LD_LIBRARY_PATH"] = ":".join(
        each for each in folders if each and Path(each, "libcuda.so.1").exists()
    )
    # A kernel that an earlier run compiled would spare the next one NVRTC.
    kept["USE_PYTORCH_KERNEL_CACHE"] = "0"
    return kept


def run(*command: str | Path, folder: Path, **variables: str) -> Ran:
    variables = {
        **environment(),
        "HOME": str(folder),
        "TMPDIR": str(folder),
        "LD_DEBUG": "files",
        **variables,
    }
    try:
        done = subprocess.run(
            command,
            check=False,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIME_LIMIT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return Ran(TIMED_OUT, "", f"no answer in {TIME_LIMIT_SECONDS} s", [])
    # glibc starts each line of its trace with the process number.
    loaded = re.findall(r"^ *\d+:\tcalling init: (.+)$", done.stderr, re.MULTILINE)
    own = re.sub(r"(?m)^ *\d+:\t.*\n", "", done.stderr)
    return Ran(
        done.returncode,
        done.stdout,
        own,
        [path.parent.resolve() / path.name for path in map(Path, loaded)],
    )
