"""Exports small models that each have one trait, into the current folder."""

import json
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
from torch import Tensor, nn

X = torch.rand(2, 3, 8, 8)


@torch.library.custom_op("acme::twice", mutates_args=())
def twice(x: Tensor) -> Tensor:
    return x * 2


class Call(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


class Recurrent(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.lstm = nn.LSTM(8, 4, 2, dropout=dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.lstm(x[0])[0]


class Noisy(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x + torch.rand_like(x) if self.training else x


class Scale(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(8))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight


class Encoder(nn.Module):
    @torch.jit.export
    def encode(self, x: Tensor) -> Tensor:
        return x


def write_again(
    old: str, new: str, change: Callable[[str, bytes], bytes | None]
) -> None:
    with zipfile.ZipFile(old) as source, zipfile.ZipFile(new, "w") as copy:
        for name in source.namelist():
            if (data := change(name, source.read(name))) is not None:
                copy.writestr(name, data)


def nms(x: Tensor) -> Tensor:
    return torch.ops.torchvision.nms(x, x[:, 0], 0.5)


def decode(x: Tensor) -> Tensor:
    return torchvision.io.decode_png(x)


def in_python(x: Tensor) -> Tensor:
    return torch.ops.acme.twice(x)  # acme is called here


def rms_norm(x: Tensor) -> Tensor:
    return torch.rms_norm(x, [8])


def attention(x: Tensor) -> Tensor:
    return torch._scaled_dot_product_attention_math(x, x, x, scale=0.5)[0]


def rounded(x: Tensor) -> Tensor:
    return torch.div(x, 2, rounding_mode="floor")


def files() -> None:
    for function in (nms, decode, in_python, rms_norm, attention, rounded):
        torch.jit._script.script(Call(function).eval()).save(f"{function.__name__}.pt")
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Dropout())
    torch.jit.save_jit_module_to_flatbuffer(
        torch.jit._script.script(model), "training.ff"
    )
    plain, detector = (
        torch.jit._script.script(model.eval()),
        torch.jit._serialization.load("nms.pt"),
    )
    plain.save("plain.pt")
    torch.jit._freeze.optimize_for_inference(plain).save("optimized.pt")
    torch.jit._script.script(Encoder()).save("encoder.pt")
    for name, script in (("plain", plain), ("nms", detector)):
        torch.jit.save_jit_module_to_flatbuffer(script, f"{name}.ff")
        script._save_for_lite_interpreter(f"{name}.ptl")
        script._save_for_lite_interpreter(f"{name}-lite.ff", _use_flatbuffer=True)
    Path("cut.ff").write_bytes(Path("plain.ff").read_bytes()[:-200])
    for name in ("in", "größe", "lambda"):
        named = nn.Sequential(OrderedDict({name: nn.ReLU()}))
        torch.jit._script.script(named).save(f"named-{name}.pt")
    write_again("plain.pt", "rezipped.pt", lambda _, data: data)
    for name, end in (("no-version", "/version"), ("no-code", ".py")):

        def without(entry: str, data: bytes, end: str = end) -> bytes | None:
            return None if entry.endswith(end) else data

        write_again("plain.pt", f"{name}.pt", without)


def modes() -> dict[str, bool]:
    """Each is exported in training mode. The answer is whether that changes its results."""
    layers: dict[str, Callable[[], nn.Module]] = {
        "linear": lambda: nn.Linear(8, 4),
        "dropout": nn.Dropout,
        "no_dropout": lambda: nn.Dropout(0.0),
        "channel_dropout": nn.Dropout2d,
        "batch_norm": lambda: nn.BatchNorm2d(3),
        "untracked_norm": lambda: nn.BatchNorm2d(3, track_running_stats=False),
        "instance_norm": lambda: nn.InstanceNorm2d(3),
        "tracked_instance_norm": lambda: nn.InstanceNorm2d(3, track_running_stats=True),
        "group_norm": lambda: nn.GroupNorm(1, 3),
        "rrelu": nn.RReLU,
        "lstm": lambda: Recurrent(0.0),
        "lstm_dropout": lambda: Recurrent(0.5),
        "transformer": lambda: nn.Sequential(
            nn.Flatten(0, 1), nn.TransformerEncoderLayer(8, 2, 8, 0.0)
        ),
        "transformer_dropout": lambda: nn.Sequential(
            nn.Flatten(0, 1), nn.TransformerEncoderLayer(8, 2, 8, 0.5)
        ),
        "noisy": Noisy,
    }
    differs, x = {}, X - 0.5
    for name, build in layers.items():
        model = nn.Sequential(build())
        forms = {
            "scripted": torch.jit._script.script(model),
            "inner": torch.jit._script.script(model),
        }
        forms["inner"].training = False
        # A trace keeps no sign of the branch that it took.
        if name != "noisy":
            forms["traced"] = torch.jit._trace.trace(model, x, check_trace=False).eval()
        for form, script in forms.items():
            script.save(f"mode-{name}-{form}.pt")
        torch.jit._trace.trace(model.eval(), x).save(f"mode-{name}-eval.pt")
        for form in (*forms, "eval"):
            file = f"mode-{name}-{form}.pt"
            differs[file] = not torch.jit._serialization.load(file)(x).allclose(
                model(x), atol=1e-5
            )
    return differs


def second_gpu(x: Tensor) -> Tensor:
    return x + torch.ones(8, device=torch.device("cuda:1"))  # cuda:1 is named here


def added(x: Tensor) -> Tensor:
    return x + torch.arange(8, device=x.device)  # cpu is named here


def by_branch(x: Tensor) -> Tensor:
    if x.device == torch.device("cpu"):
        return x + torch.ones(8, device="cpu")
    return x


def devices() -> dict[str, bool]:
    """The answer is whether it fails away from the CPU, for which the meta device stands."""
    traced: dict[str, Callable[[Tensor], Tensor]] = {
        "added": added,
        "like": lambda x: x + torch.ones_like(x),
        "joined": lambda x: torch.cat([x, torch.zeros(2, 3, 8, 8)]),
        "constant": lambda x: x * torch.tensor([1.0] * 8),
        "scalar": lambda x: x * torch.tensor(2.0) + torch.zeros(()),
        "shape": lambda x: x / torch.as_tensor(x.size(0)).to(x.device).sqrt(),
        "element": lambda x: x * torch.arange(8)[3] * torch.ones(8).sum(),
        "indices": lambda x: x[torch.arange(2)],
        "typed": lambda x: x + torch.ones(8).type_as(x),
        "copied": lambda x: x.clone().copy_(torch.ones(8)),
        "returned": lambda x: torch.arange(x.size(0)) + 1,
    }
    models = {
        name: torch.jit._trace.trace(
            nn.Sequential(Call(f), nn.ReLU(), Call(torch.neg)).eval(), X
        )
        for name, f in traced.items()
    }
    models["weights"] = torch.jit._trace.trace(
        nn.Sequential(Call(lambda x: torch.ones(x.shape)), Scale()).eval(), X
    )
    models["scripted"] = torch.jit._script.script(Call(added).eval())
    models["branch"] = torch.jit._script.script(Call(by_branch).eval())
    torch.jit._script.script(Call(second_gpu).eval()).save("second_gpu.pt")
    fails = {}
    for name, model in models.items():
        model.save(file := f"device-{name}.pt")
        try:
            # A trace copies its constants to the CPU, which meta tensors cannot do.
            place = "meta" if name == "weights" else None
            torch.jit._serialization.load(file, map_location=place)(X.to("meta"))
            fails[file] = False
        except RuntimeError as error:
            assert "device" in str(error), error
            fails[file] = True
    return fails


if __name__ == "__main__":
    # TorchScript is deprecated, and the tracer remarks on each constant that it records.
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    files()
    Path("truth.json").write_text(json.dumps({"modes": modes(), "devices": devices()}))
    write_again("device-constant.pt", "stored.pt", lambda _, data: data)
