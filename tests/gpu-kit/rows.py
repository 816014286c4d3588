"""The rows of the table, from the example on the machine's PyTorch to a bundle with a library taken out."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any

from programs import TIMED_OUT, Ran, environment, run
from table import DISAGREES, Table

# The example runs these, which shows from outside whether the trial was right. The trial itself has no LSTM.
MODELS = ["convolution", "lstm"]
# The trial's steps on a GPU.
GPU_STEPS = ["cuBLAS", "cuDNN", "cuSOLVER", "NVRTC"]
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


def failed_step(ran: Ran) -> str:
    return next((step["name"] for step in ran.trial()["steps"] if not step["ok"]), "")


def passed_steps(ran: Ran) -> list[str]:
    return [step["name"] for step in ran.trial()["steps"] if step["ok"]]


class Rows:
    """Each row runs one program at a time, so the GPU never holds more than one process."""

    def __init__(self, kit: Path, torch: Path, work: Path) -> None:
        self.kit, self.torch, self.work = kit, torch, work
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
        self, program: Path, name: str, device: str = "cuda", **variables: str
    ) -> Ran:
        model = self.kit / f"models/{name}.pt"
        return run(
            program,
            "--model",
            model,
            "--device",
            device,
            folder=self.work,
            **variables,
        )

    def in_bundle(self, device: str) -> dict[str, Ran]:
        program = self.bundle / "example-app"
        return {name: self.model(program, name, device) for name in MODELS}

    def trial_of_bundle(self) -> Ran:
        """An error would keep the trial from running, so the one that the kit causes is allowed."""
        program = self.bundle / "example-app"
        return self.guard(
            "check", program, "--trial=program", "--allow=companion-missing"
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
        has_tried_gpu = "GPU" in [failed_step(doctor), *passed_steps(doctor)]
        self.has_device = sees_gpu or has_tried_gpu or first.status != NO_GPU
        check = self.guard(
            "check",
            "--trial=program",
            example,
            *(f"--model={self.kit}/models/{name}.pt" for name in MODELS),
        )
        backend = first.value("CUDA backend") or outcome(first)
        agrees = ("backend" in passed_steps(check)) and backend == "loaded"
        self.table.add(
            "check: the example",
            "backend registered"
            if "backend" in passed_steps(check)
            else verdict(check),
            f"backend {backend}",
            agrees,
            check.output + first.output,
        )
        if not self.has_device:
            self.table.leave_out("doctor: this GPU", verdict(doctor))
        else:
            has_passed = doctor.status == 0 and GPU_STEPS[-1] in passed_steps(doctor)
            agrees = has_passed == works(first)
            self.table.add(
                "doctor: this GPU",
                verdict(doctor),
                outcome(first),
                agrees,
                doctor.output + first.output,
            )
        for name in MODELS:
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

    def try_if_gpu(self, version: str) -> None:
        """Runs a bundle that loads its backend late, first with its GPU part and then without."""
        what, folder = "if-gpu: with the GPU part", self.work / "split"
        program = folder / "if-gpu"
        flags = ["--lib-dir", "lib", "--gpu-dir", "cuda", "--out", str(folder)]
        made = self.guard("bundle", self.work / "bin/if-gpu", *flags)
        if made.status != 0:
            self.table.add(what, "ok", outcome(made), False, made.output)
            return
        (folder / "build-version").write_text(version)
        if self.has_device:
            trial = self.guard("check", program, "--trial=program")
            ran = self.model(program, "convolution")
            agrees = works(ran) and set(GPU_STEPS) <= set(passed_steps(trial))
            output = trial.output + ran.output
            self.table.add(what, verdict(trial), outcome(ran), agrees, output)
        else:
            self.table.leave_out(what, "works")
        shutil.rmtree(folder / "cuda")
        check = self.guard("check", folder)
        ran = self.model(program, "convolution", "cpu")
        # Where there is a driver, the program must say why it does not use it.
        is_told = "libtorch_cuda.so is missing" in ran.stderr or not self.has_device
        self.table.add(
            "if-gpu: without the GPU part",
            verdict(check),
            f"backend {ran.value('CUDA backend')}",
            check.status == 0 and works(ran) and is_told,
            check.output + ran.output,
        )
        shutil.rmtree(folder)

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

    def try_bundle(self) -> bool:
        """Returns whether everything works in it, on the GPU."""
        check = self.guard("check", self.bundle)
        failed = next(
            (ran for ran in self.in_bundle("cpu").values() if not works(ran)), None
        )
        observed = outcome(failed) if failed else "every model runs on the CPU"
        output = check.output + (failed.output if failed else "")
        agrees = check.status == 0 and not failed
        self.table.add(
            "check: the moved bundle", verdict(check), observed, agrees, output
        )
        if not self.has_device:
            for name in GPU_STEPS + MODELS:
                self.table.leave_out(f"bundle: {name}", "works")
            return False

        before, trial = self.table.count(DISAGREES), self.trial_of_bundle()
        for name in GPU_STEPS:
            has_passed = name in passed_steps(trial)
            observed = (
                "passed"
                if has_passed
                else f"the trial stopped at {failed_step(trial) or 'the driver'}"
            )
            self.table.add(
                f"bundle: {name}", "works", observed, has_passed, trial.output
            )
        for name, ran in self.in_bundle("cuda").items():
            strays = self.from_elsewhere([ran], os.listdir(self.bundle / "lib"))
            observed = ", ".join(
                [outcome(ran), *(f"with {path}" for path in strays[:1])]
            )
            self.table.add(
                f"bundle: {name}",
                "works",
                observed,
                works(ran) and not strays,
                ran.output,
            )
        return self.table.count(DISAGREES) == before

    def try_without(self, library: str, device: str | None) -> None:
        """Holds the verdict on the files against real runs on `device`. Without a device, nothing runs."""
        file, aside = self.bundle / library, self.work / "aside"
        what = f"without {file.name}"
        file.rename(aside)
        check = self.guard("check", self.bundle / "example-app")
        trial = self.trial_of_bundle() if device else None
        step = failed_step(trial) if trial else ""
        runs = self.in_bundle(device) if device and not step else {}
        aside.rename(file)
        if not trial:
            self.table.leave_out(what, verdict(check))
            return
        failed = (
            {step: trial}
            if step
            else {name: ran for name, ran in runs.items() if not works(ran)}
        )
        observed = f"{', '.join(failed)} failed" if failed else "everything ran"
        for path in self.from_elsewhere(list(runs.values()), [file.name])[:1]:
            observed += f", with {path}"
        # A hang proves nothing about the library.
        has_hung = "trial-unverified" in trial.stdout or any(
            ran.status == TIMED_OUT for ran in runs.values()
        )
        agrees = not has_hung and bool(check.errors()) == bool(failed)
        self.table.add(what, verdict(check), observed, agrees)
        for ran in list(failed.values())[:1]:
            self.table.note(
                what, ran.trial_message() if step else ran.stderr or ran.stdout
            )

    def try_all(self, doctor: Ran, version: str) -> None:
        self.try_example(doctor)
        self.try_control()
        self.try_if_gpu(version)
        contents = self.make_bundle(version)
        if not contents:
            return
        device = "cuda" if self.try_bundle() else None
        # This one is missed at start, so it shows without a GPU that a loss is felt.
        self.try_without("lib/libc10_cuda.so", "cpu")
        for file in contents:
            if file["on_demand"] and file["kind"] == "library":
                self.try_without(file["path"], device)
