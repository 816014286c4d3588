#!/usr/bin/env python3
"""Tries torch-link-guard on this machine's GPU and PyTorch, and holds its verdicts against what happens."""

from __future__ import annotations

import argparse
import importlib.util
import os
import signal
import sys
import tempfile
from pathlib import Path

STATUS = "Exit status: 0 all agrees, 1 a disagreement, 2 could not run, 4 no GPU, so some rows were not run."


def find_torch() -> Path:
    if named := os.environ.get("LIBTORCH"):
        return Path(named).expanduser().resolve()
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise RuntimeError(
            f"{sys.executable} has no PyTorch: use a Python that has, or set LIBTORCH"
        )
    return Path(spec.origin).resolve().parent


def require_whole(kit: Path) -> None:
    listed = kit / "files"
    names = listed.read_text().split() if listed.is_file() else ["files"]
    if lost := [name for name in names if not (kit / name).is_file()]:
        raise RuntimeError(
            f"{kit} lacks {', '.join(lost)}: copy the whole kit that tests/gpu-kit/build makes"
        )


def try_kit(kit: Path, work: Path) -> int:
    require_whole(kit)
    # Only now, so that a lost module is not a traceback.
    from rows import NO_GPU, Rows
    from table import DISAGREES, NOT_RUN

    torch, version = find_torch(), (kit / "pytorch-version").read_text().strip()
    rows = Rows(kit, torch, work)
    doctor = rows.doctor()
    facts = doctor.json()
    if not facts["libtorch"]:
        problem = facts["diagnostics"][0]
        raise RuntimeError(f"{problem['message']}\nfix: {problem['fix']}")
    if (found := facts["libtorch"]["version"]) != version:
        raise RuntimeError(
            f"this kit is for PyTorch {version}, and {torch} is {found}: build one for that"
        )
    rows.try_all(doctor, version)
    gpus = (
        ", ".join(f"{gpu['name']} ({gpu['arch']})" for gpu in facts["gpus"]) or "no GPU"
    )
    cuda, cudnn, driver = (
        (facts[part] or {}).get("version", "none")
        for part in ("cuda", "cudnn", "driver")
    )
    print(f"PyTorch {version}, CUDA {cuda}, cuDNN {cudnn}, {gpus}, driver {driver}")
    print(rows.table.render())
    if rows.table.count(DISAGREES):
        return 1
    return NO_GPU if rows.table.count(NOT_RUN) else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog=STATUS)
    parser.add_argument(
        "--work",
        metavar="DIR",
        help="a folder with 4 GB free, in place of the temporary one",
    )
    arguments = parser.parse_args()
    work = arguments.work
    if work and not (os.path.isdir(work) and os.access(work, os.W_OK)):
        parser.error(f"--work {work} is not a folder that can be written to")
    # As an exception, a signal lets the gigabytes in the work folder be removed.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        with tempfile.TemporaryDirectory(prefix="gpu-kit-", dir=arguments.work) as work:
            return try_kit(Path(__file__).resolve().parent, Path(work).resolve())
    except (OSError, RuntimeError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
