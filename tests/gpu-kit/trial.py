"""The rows of the table, from the example on the machine's PyTorch to a bundle with a library taken out."""

from __future__ import annotations

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from programs import TIMED_OUT, Ran, environment, run
from table import Table

# Each model with what it goes through on a GPU, and a library that shows it.
MODELS = {
    "convolution": ("cuDNN", "libcudnn_graph."),
    "lstm": ("cuDNN", "libcudnn_adv."),
    "product": ("cuBLAS", "libcublas."),
    "cholesky": ("cuSOLVER", "libcusolver."),
    "bessel": ("NVRTC", "libnvrtc-builtins."),
}
# Convolutions use TensorFloat-32, which keeps ten bits.
TOLERANCE = 1e-2
BACKEND_NOT_LINKED, NO_GPU = 3, 4


def difference(ran: Ran) -> float:
    """From the CPU's result. It is NaN, which passes no comparison, where the example gave none."""
    try:
        return (
            float(ran.value("difference").split()[0])
            if ran.status == 0
            else float("nan")
        )
    except (IndexError, ValueError):
        return float("nan")


def works(ran: Ran) -> bool:
    return difference(ran) <= TOLERANCE


def outcome(ran: Ran) -> str:
    if ran.status == 0:
        return f"{ran.value('device')}, {difference(ran):.0e} from the CPU"
    if ran.status == TIMED_OUT:
        return "no answer"
    return f"exit {ran.status}" if ran.status > 0 else "killed"


def verdict(ran: Ran) -> str:
    return ", ".join(ran.errors()) or (
        "ok" if ran.status == 0 else f"exit {ran.status}"
    )


class Trial:
    def __init__(self, kit: Path, torch: Path, work: Path, device: str) -> None:
        self.kit, self.torch, self.work, self.device = kit, torch, work, device
        self.table = Table()
        self.has_device = True
        self.bundle = work / "moved"
        # A copy, because some ways of carrying the kit lose the right to execute.
        shutil.copytree(kit / "bin", work / "bin")
        for program in (work / "bin").iterdir():
            program.chmod(0o755)
        (work / "torch").symlink_to(torch)

    def guard(self, command: str, *arguments: str | Path, **variables: str) -> Ran:
        return run(
            self.work / "bin/torch-link-guard",
            command,
            "--json",
            *arguments,
            folder=self.work,
            **variables,
        )

    def model(
        self, program: Path, name: str, device: str = "", **variables: str
    ) -> Ran:
        model = self.kit / f"models/{name}.pt"
        return run(
            program,
            "--model",
            model,
            "--device",
            device or self.device,
            folder=self.work,
            **variables,
        )

    def in_bundle(self, models: list[str], device: str = "") -> list[Ran]:
        """All at once, since each spends seconds on starting CUDA."""
        program = self.bundle / "example-app"
        with ThreadPoolExecutor() as pool:
            return list(
                pool.map(lambda name: self.model(program, name, device), models)
            )

    def from_elsewhere(self, runs: list[Ran], names: list[str]) -> list[Path]:
        """The files of these names that were not the bundle's."""
        loaded = (path for ran in runs for path in ran.loaded)
        return [
            path
            for path in loaded
            if path.name in names and self.bundle not in path.parents
        ]

    def doctor(self) -> Ran:
        return self.guard("doctor", LIBTORCH=str(self.torch))

    def try_example(self, doctor: Ran) -> None:
        example = self.work / "bin/example-app"
        first = self.model(example, "convolution")
        sees_gpu = any(gpu["visible"] for gpu in doctor.json()["gpus"])
        # With a GPU in sight, a program that finds none is a disagreement.
        self.has_device = sees_gpu or first.status != NO_GPU
        check = self.guard(
            "check",
            example,
            *(f"--model={self.kit}/models/{name}.pt" for name in MODELS),
        )
        backend = first.value("CUDA backend") or outcome(first)
        agrees = check.status == 0 and backend == "loaded"
        self.table.add(
            "check: the example",
            verdict(check),
            f"backend {backend}",
            agrees,
            check.output + first.output,
        )
        if not self.has_device:
            self.table.leave_out("doctor: this GPU", verdict(doctor))
        else:
            agrees = (doctor.status == 0) == works(first)
            self.table.add(
                "doctor: this GPU",
                verdict(doctor),
                outcome(first),
                agrees,
                doctor.output + first.output,
            )
        for name in ("convolution", "lstm"):
            if self.has_device:
                ran = first if name == "convolution" else self.model(example, name)
                self.table.add(
                    f"example: {name}",
                    "like the CPU",
                    outcome(ran),
                    works(ran),
                    ran.output,
                )
            else:
                self.table.leave_out(f"example: {name}", "like the CPU")

    def try_control(self) -> None:
        control = self.work / "bin/unguarded"
        path = os.pathsep.join(
            filter(None, [str(self.torch / "lib"), environment()["LD_LIBRARY_PATH"]])
        )
        check = self.guard("check", control, LD_LIBRARY_PATH=path)
        ran = self.model(control, "convolution", "cuda", LD_LIBRARY_PATH=path)
        agrees = (
            check.errors() == ["backend-not-linked"]
            and ran.status == BACKEND_NOT_LINKED
        )
        observed = f"backend {ran.value('CUDA backend')}, {outcome(ran)}"
        self.table.add(
            "check: the unguarded control",
            verdict(check),
            observed,
            agrees,
            check.output + ran.output,
        )

    def make_bundle(self, version: str) -> list[dict[str, Any]]:
        """Its contents, or nothing if it cannot be made."""
        made = self.guard(
            "bundle", self.work / "bin/example-app", "--lib-dir", "lib", "--out", "made"
        )
        if made.status != 0:
            self.table.add("bundle", "ok", outcome(made), False, made.output)
            return []
        (self.work / "made").rename(self.bundle)
        (self.work / "torch").unlink()
        # The start-up check would otherwise want the very build that the kit was made with.
        (self.bundle / "build-version").write_text(version)
        contents: list[dict[str, Any]] = made.json()["contents"]
        return contents

    def try_bundle(self) -> list[str]:
        """The models that work in it."""
        check = self.guard("check", self.bundle)
        on_cpu = self.in_bundle(list(MODELS), "cpu")
        failed = next((ran for ran in on_cpu if not works(ran)), None)
        observed = outcome(failed) if failed else "every model runs on the CPU"
        output = check.output + (failed.output if failed else "")
        agrees = check.status == 0 and not failed
        self.table.add(
            "check: the moved bundle", verdict(check), observed, agrees, output
        )

        runs = (
            dict(zip(MODELS, self.in_bundle(list(MODELS)))) if self.has_device else {}
        )
        for name, (library, start) in MODELS.items():
            what, predicted = f"bundle: {name}", f"with its own {library}"
            if not (ran := runs.get(name)):
                self.table.leave_out(what, predicted)
                continue
            strays = self.from_elsewhere([ran], os.listdir(self.bundle / "lib"))
            faults = [f"with {path}" for path in strays[:1]]
            if not any(path.name.startswith(start) for path in ran.loaded):
                faults.append(f"no {start}so")
            observed = ", ".join([outcome(ran), *faults])
            self.table.add(
                what, predicted, observed, works(ran) and not faults, ran.output
            )
        return [name for name, ran in runs.items() if works(ran)]

    def try_without(self, library: str, models: list[str], device: str = "") -> None:
        file, aside = self.bundle / library, self.work / "aside"
        what = f"without {file.name}"
        file.rename(aside)
        check = self.guard("check", self.bundle / "example-app")
        runs = self.in_bundle(models, device)
        aside.rename(file)
        if not runs:
            self.table.leave_out(what, verdict(check))
            return
        failed = {name: ran for name, ran in zip(models, runs) if not works(ran)}
        observed = f"{', '.join(failed)} failed" if failed else "every model ran"
        for path in self.from_elsewhere(runs, [file.name])[:1]:
            observed += f", with {path}"
        # A hang proves nothing about the library.
        is_conclusive = all(ran.status != TIMED_OUT for ran in runs)
        agrees = is_conclusive and bool(check.errors()) == bool(failed)
        self.table.add(what, verdict(check), observed, agrees)
        for ran in list(failed.values())[:1]:
            self.table.note(what, ran.stderr or ran.stdout)

    def try_all(self, doctor: Ran, version: str) -> None:
        self.try_example(doctor)
        self.try_control()
        contents = self.make_bundle(version)
        if not contents:
            return
        working = self.try_bundle()
        # This one is missed at start, so it shows without a GPU that a loss is felt.
        self.try_without("lib/libc10_cuda.so", ["product"], "cpu")
        for file in contents:
            if file["on_demand"] and file["kind"] == "library":
                self.try_without(file["path"], working)
