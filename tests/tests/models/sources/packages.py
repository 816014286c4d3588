"""Compiles an AOTInductor package into the current folder, and makes variants of it."""

import json
import os
import subprocess
import zipfile
from pathlib import Path

import torch
import torchvision
from torch import Tensor, nn

FOLDER = "cpu/data/aotinductor/model/"


class Regions(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        boxes = torch.tensor([[0.0, 1, 1, 3, 3]])
        return torchvision.ops.roi_align(super().forward(x), boxes, 2)


def variant(
    name: str,
    metadata: dict[str, str] | None = None,
    library: bytes | None = None,
    kernel: bytes | None = None,
    method: int = zipfile.ZIP_STORED,
) -> None:
    with zipfile.ZipFile("cpu.pt2") as old, zipfile.ZipFile(name, "w", method) as new:
        for entry in old.namelist():
            data = old.read(entry)
            if entry.endswith("_metadata.json"):
                data = json.dumps(json.loads(data) | (metadata or {})).encode()
            new.writestr(entry, library if library and entry.endswith(".so") else data)
        if kernel:
            new.writestr(FOLDER + "kernel.cubin", kernel)


def cubin(architecture: str) -> bytes:
    """From ptxas, the assembler that Triton, and so AOTInductor, uses."""
    ptxas = os.environ["PTXAS"]
    Path("kernel.ptx").write_text(
        f".version 8.0\n.target {architecture}\n.address_size 64\n.entry k() {{ ret; }}"
    )
    subprocess.run(
        [ptxas, f"-arch={architecture}", "kernel.ptx", "-o", "kernel.cubin"], check=True
    )
    return Path("kernel.cubin").read_bytes()


def library_from(compiler: str, code: str) -> bytes:
    command = [compiler, "-shared", "-fPIC", "-xc", "-", "-o", "library.so"]
    subprocess.run(command, input=code, text=True, check=True)
    return Path("library.so").read_bytes()


if __name__ == "__main__":
    exported = torch.export.export(Regions(8, 4).eval(), (torch.rand(1, 3, 8, 8),))
    torch.export.save(exported, "exported.pt2")
    quick = {"aot_inductor.precompile_headers": False, "cpp.vec_isa_ok": False}
    torch._inductor.aoti_compile_and_package(
        torch.export.load("exported.pt2"),
        package_path="cpu.pt2",
        inductor_configs=quick,
    )
    cuda = {"AOTI_DEVICE_KEY": "cuda", "AOTI_COMPUTE_CAPABILITY": "86"}
    variant("sm_86.pt2", cuda, kernel=cubin("sm_86"))
    variant("sm_90a.pt2", {"AOTI_DEVICE_KEY": "cuda"}, kernel=cubin("sm_90a"))
    variant("labelled.pt2", cuda)
    variant("avx512.pt2", {"AOTI_CPU_ISA": "AVX512"})
    variant("compressed.pt2", method=zipfile.ZIP_DEFLATED)
    variant("damaged.pt2", library=b"no library")
    variant("aarch64.pt2", library=library_from("aarch64-linux-gnu-gcc", "int f;"))
    newer = "int aoti_torch_later(); int f() { return aoti_torch_later(); }"
    variant("newer.pt2", library=library_from("gcc", newer))
