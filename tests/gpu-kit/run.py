#!/usr/bin/env python3
"""Tries torch-link-guard on this machine's GPU and PyTorch, and holds its verdicts against what happens."""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys
import tempfile
from pathlib import Path

from table import DISAGREES, NOT_RUN
from trial import NO_GPU, Trial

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


def try_kit(kit: Path, work: Path, device: str) -> int:
    torch, version = find_torch(), (kit / "pytorch-version").read_text().strip()
    trial = Trial(kit, torch, work, device)
    doctor = trial.doctor()
    facts = doctor.json()
    if not facts["libtorch"]:
        raise RuntimeError(f"{torch} holds no libtorch")
    if (found := facts["libtorch"]["version"]) != version:
        raise RuntimeError(
            f"this kit is for PyTorch {version}, and {torch} is {found}: build one for that"
        )
    trial.try_all(doctor, version)
    gpus = (
        ", ".join(f"{gpu['name']} ({gpu['arch']})" for gpu in facts["gpus"]) or "no GPU"
    )
    cuda, cudnn, driver = (
        (facts[part] or {}).get("version", "none")
        for part in ("cuda", "cudnn", "driver")
    )
    print(f"PyTorch {version}, CUDA {cuda}, cuDNN {cudnn}, {gpus}, driver {driver}")
    print(trial.table.render())
    if trial.table.count(DISAGREES):
        return 1
    return NO_GPU if trial.table.count(NOT_RUN) else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog=STATUS)
    parser.add_argument(
        "--work",
        metavar="DIR",
        help="a folder with 4 GB free, in place of the temporary one",
    )
    parser.add_argument(
        "--device",
        choices=["cuda", "cpu"],
        default="cuda",
        help="cpu rehearses the GPU's rows, which must then disagree",
    )
    arguments = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory(prefix="gpu-kit-", dir=arguments.work) as work:
            return try_kit(
                Path(__file__).resolve().parent, Path(work).resolve(), arguments.device
            )
    except (OSError, RuntimeError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
