"""Prints as JSON what PyPI's torch wheels of the given releases say, from a few parts of each."""

import io
import json
import re
import sys
import urllib.request
import zipfile
from concurrent.futures import ThreadPoolExecutor
from typing import Any

PAGE = "https://pypi.org/simple/torch/"
ATTEMPTS = 3


def fetch(url: str, headers: dict[str, str]) -> bytes:
    request = urllib.request.Request(url, headers=headers)
    attempts_left = ATTEMPTS
    while True:
        attempts_left -= 1
        try:
            with urllib.request.urlopen(request, timeout=120) as response:
                return bytes(response.read())
        except OSError:
            if not attempts_left:
                raise


class RemoteFile(io.RawIOBase):
    def __init__(self, url: str, size: int) -> None:
        self.url, self.size, self.position = url, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        end = min(self.size, self.position + len(buffer))
        if end <= self.position:
            return 0
        part = fetch(self.url, {"Range": f"bytes={self.position}-{end - 1}"})
        buffer[: len(part)] = part
        self.position += len(part)
        return len(part)


def facts(file: dict[str, Any]) -> dict[str, Any]:
    remote = io.BufferedReader(RemoteFile(file["url"], file["size"]), 1 << 16)
    wheel = zipfile.ZipFile(remote)

    def find(pattern: str, *endings: str) -> list[str]:
        names = [name for name in wheel.namelist() if name.endswith(endings)]
        return re.findall(pattern, "".join(wheel.read(n).decode() for n in names))

    def demand(macro: str) -> int:
        found = find(macro + r" < (\d+)", "/ATen/ATen.h", "/c10/util/C++17.h")
        return max(map(int, found), default=0)

    return {
        "file": file["filename"],
        "cuda": find(r"\ncuda\b.*= '(.*)'", "torch/version.py"),
        "cudnn": find(r"nvidia-cudnn-\w+ ?\(?==([\d.]+)", ".dist-info/METADATA"),
        "kernels": find(r"code=(\w+)", "/ATen/cuda/CUDAConfig.h"),
        "abi": find(r"CXX11_ABI=(\d)", "/TorchConfig.cmake"),
        "demands": [demand(m) for m in ("__cplusplus", "__GNUC__", "__clang_major__")],
    }


def main(releases: list[str]) -> None:
    page = json.loads(fetch(PAGE, {"Accept": "application/vnd.pypi.simple.v1+json"}))
    wanted = [
        file
        for file in page["files"]
        if "-cp311-" in file["filename"] and file["filename"].split("-")[1] in releases
    ]
    with ThreadPoolExecutor(4) as pool:
        json.dump(list(pool.map(facts, wanted)), sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1:])
