"""Networks that torchvision does not have, written the way their users write them."""

import enum
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import rnn
from torchvision import ops

WIDTH = 16
VOCABULARY = 32


class Tagger(nn.Module):
    """Labels each token of a batch of sentences."""

    def __init__(self, kind: type[nn.Module]) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.recurrent = kind(WIDTH, WIDTH, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * WIDTH, 4)

    def forward(self, tokens: Tensor) -> Tensor:
        states, _ = self.recurrent(self.embedding(tokens))
        return self.head(states).log_softmax(-1)


class PackedTagger(Tagger):
    """PyTorch wants the lengths on the CPU, wherever the rest is."""

    def forward(self, tokens: Tensor) -> Tensor:
        lengths = (tokens != 0).sum(1).cpu()
        packed = rnn.pack_padded_sequence(
            self.embedding(tokens), lengths, batch_first=True, enforce_sorted=False
        )
        states, _ = self.recurrent(packed)
        padded, _ = rnn.pad_packed_sequence(states, batch_first=True)
        return self.head(padded)


class DecoderBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.feed = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 4 * WIDTH),
            nn.GELU(),
            nn.Linear(4 * WIDTH, WIDTH),
        )

    def forward(self, x: Tensor) -> Tensor:
        heads = self.project(x).unflatten(-1, [3, 2, -1]).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(
            heads[0], heads[1], heads[2], is_causal=True
        )
        x = x + attended.transpose(1, 2).flatten(2)
        return x + self.feed(x)


class Gpt(nn.Module):
    """A trace turns `tokens.device` into a constant."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Embedding(64, WIDTH)
        self.blocks = nn.Sequential(DecoderBlock(), DecoderBlock())
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        places = torch.arange(tokens.size(1), device=tokens.device)
        return self.head(self.blocks(self.words(tokens) + self.positions(places)))


class DeformableRegions(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.offsets = nn.Conv2d(3, 18, 3)
        self.deform = ops.DeformConv2d(3, 8, 3)
        self.align = ops.RoIAlign(2, 1.0, 2)

    def forward(self, images: Tensor, regions: Tensor) -> Tensor:
        return self.align(self.deform(images, self.offsets(images)), regions)


class Spectral(nn.Module):
    """Whitens a spectrogram, with operators from each of PyTorch's sub-packages."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(WIDTH))

    def forward(self, waves: Tensor) -> Tensor:
        frames = torch.stft(waves, 16, window=self.window, return_complex=True).abs()
        cepstrum = torch.fft.irfft(torch.special.log1p(frames), dim=1)
        covariance = torch.einsum("bft,bgt->bfg", cepstrum, cepstrum)
        _, axes = torch.linalg.eigh(covariance)
        return torch.special.expit(torch.linalg.solve(axes, cepstrum))


class Pooling(enum.Enum):
    MEAN = "mean"
    MAX = "max"


class Prediction(NamedTuple):
    scores: Tensor
    label: Tensor


class Total:
    def __init__(self, first: Tensor) -> None:
        self.value = first

    def add(self, more: Tensor) -> None:
        self.value = self.value + more


@torch.jit._script.interface
class Stage(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


class Structured(nn.Module):
    """Uses a class, an interface, an enum and a named tuple, and has a second method."""

    stage: Stage

    def __init__(self) -> None:
        super().__init__()
        self.stage = nn.Linear(WIDTH, WIDTH)
        self.pooling = Pooling.MAX

    def forward(self, x: Tensor) -> Prediction:
        total = Total(x)
        total.add(self.stage.forward(x))
        if self.pooling == Pooling.MAX:
            scores = total.value.amax(1)
        else:
            scores = total.value.mean(1)
        return Prediction(scores, scores.argmax(-1))

    @torch.jit.export
    def describe(self, x: Tensor) -> dict[str, str]:
        return {"pooling": self.pooling.name.lower(), "rank": f"{x.dim()} axes"}


class Ensemble(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.members = nn.ModuleList(nn.Linear(WIDTH, 4) for _ in range(3))

    def forward(self, x: Tensor) -> Tensor:
        futures = [torch.jit._fork(member, x) for member in self.members]
        return torch.stack([torch.jit._wait(future) for future in futures]).mean(0)


class MixedPrecision(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast("cuda", dtype=torch.float16):
            return self.linear(x).relu()
