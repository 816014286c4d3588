"""Exports real architectures, with random weights, as TorchScript files."""

import argparse
import enum
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import networks
import torch
from torch import nn
from torchvision import models
from torchvision.models import detection, quantization
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import MultiScaleRoIAlign


class Form(enum.Enum):
    SCRIPTED = "scripted"
    TRACED = "traced"
    FROZEN = "frozen"


SCRIPTED, TRACED, FROZEN = Form.SCRIPTED, Form.TRACED, Form.FROZEN


@dataclass
class Architecture:
    """`quick` has its forms in the quick set, and `slow` those that `all` adds."""

    name: str
    build: Callable[[], nn.Module]
    inputs: tuple[object, ...]
    quick: tuple[Form, ...] = ()
    slow: tuple[Form, ...] = ()


torch.manual_seed(0)
IMAGES = (torch.rand(1, 3, 32, 32),)
CLIPS = (torch.rand(1, 3, 4, 32, 32),)
IMAGE_LIST = ([torch.rand(3, 64, 64)],)
IMAGE_PAIR = (torch.rand(1, 3, 128, 128), torch.rand(1, 3, 128, 128))
REGIONS = torch.tensor([[0.0, 1, 1, 9, 9]])
TOKENS = (torch.randint(1, networks.VOCABULARY, (2, 5)),)
SEQUENCES = (torch.rand(2, 5, networks.WIDTH),)
WAVES = (torch.rand(2, 256),)

SHUFFLENET = ([2, 2, 2], [8, 16, 32, 64, 64])
MOBILENET_V2 = {
    "inverted_residual_setting": [[1, 8, 1, 1], [2, 16, 2, 2]],
    "num_classes": 4,
}


def efficientnet() -> nn.Module:
    stages = [
        models.efficientnet.FusedMBConvConfig(1, 3, 1, 8, 8, 1),
        models.efficientnet.MBConvConfig(4, 3, 2, 8, 16, 2),
    ]
    return models.EfficientNet(stages, 0.2, num_classes=4)


def convnext() -> nn.Module:
    stage = models.convnext.CNBlockConfig
    return models.ConvNeXt([stage(8, 16, 1), stage(16, None, 1)], num_classes=4)


def swin() -> nn.Module:
    return models.SwinTransformer([4, 4], 8, [2, 2], [2, 2], [2, 2], num_classes=4)


def lraspp() -> nn.Module:
    return models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)


def deeplab() -> nn.Module:
    backbone = models._utils.IntermediateLayerGetter(stem(), {"1": "out"})
    head = models.segmentation.deeplabv3.DeepLabHead(8, 4, (2,))
    return models.segmentation.DeepLabV3(backbone, head)


def r2plus1d() -> nn.Module:
    video = models.video.resnet
    convolutions = [video.Conv2Plus1D] * 4
    return video.VideoResNet(
        video.BasicBlock, convolutions, [1] * 4, video.R2Plus1dStem
    )


def stem() -> nn.Module:
    """Stands in for a backbone, which the classifiers already cover."""
    backbone = nn.Sequential(nn.Conv2d(3, 8, 3, stride=8), nn.ReLU())
    backbone.out_channels = 8
    return backbone


def two_stage(kind: type[nn.Module], **options: object) -> nn.Module:
    return kind(
        stem(),
        min_size=64,
        max_size=64,
        rpn_anchor_generator=AnchorGenerator(((16,),), ((1.0,),)),
        box_roi_pool=MultiScaleRoIAlign(["0"], 2, 2),
        box_head=detection.faster_rcnn.TwoMLPHead(32, 16),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(16, 3),
        **options,
    )


def mask_rcnn() -> nn.Module:
    return two_stage(
        detection.MaskRCNN,
        mask_roi_pool=MultiScaleRoIAlign(["0"], 4, 2),
        mask_head=detection.mask_rcnn.MaskRCNNHeads(8, [8], 1),
        mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(8, 8, 3),
    )


def keypoint_rcnn() -> nn.Module:
    return two_stage(
        detection.KeypointRCNN,
        keypoint_roi_pool=MultiScaleRoIAlign(["0"], 4, 2),
        keypoint_head=detection.keypoint_rcnn.KeypointRCNNHeads(8, [8]),
        keypoint_predictor=detection.keypoint_rcnn.KeypointRCNNPredictor(8, 3),
    )


def fcos() -> nn.Module:
    # Its head normalizes in 32 groups.
    backbone = nn.Sequential(stem(), nn.Conv2d(8, 32, 1))
    backbone.out_channels = 32
    anchors = AnchorGenerator(((8,),), ((1.0,),))
    return detection.FCOS(backbone, 3, 64, 64, anchor_generator=anchors)


def retinanet() -> nn.Module:
    anchors = AnchorGenerator(((16,),), ((1.0,),))
    return detection.RetinaNet(stem(), 3, 64, 64, anchor_generator=anchors)


def ssdlite() -> nn.Module:
    return detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=3)


def transformer() -> nn.Module:
    return nn.Transformer(networks.WIDTH, 2, 1, 1, 32, batch_first=True)


def encoder() -> nn.Module:
    layer = nn.TransformerEncoderLayer(networks.WIDTH, 2, 32, batch_first=True)
    return nn.TransformerEncoder(layer, 2)


def perceptron() -> nn.Module:
    return nn.Sequential(nn.Linear(networks.WIDTH, 8), nn.ReLU(), nn.Linear(8, 4))


def quantized_dynamically(build: Callable[[], nn.Module]) -> nn.Module:
    return torch.ao.quantization.quantize_dynamic(build(), {nn.LSTM, nn.Linear})


def quantized_statically(model: nn.Module) -> nn.Module:
    quantization.utils._replace_relu(model)
    quantization.utils.quantize_model(model, "fbgemm")
    return model


def quantized_mobilenet() -> nn.Module:
    block = quantization.mobilenetv2.QuantizableInvertedResidual
    return quantized_statically(
        quantization.QuantizableMobileNetV2(block=block, **MOBILENET_V2)
    )


def quantized_resnet() -> nn.Module:
    block = quantization.resnet.QuantizableBasicBlock
    return quantized_statically(
        quantization.QuantizableResNet(block, [1] * 4, num_classes=4)
    )


def quantized_shufflenet() -> nn.Module:
    return quantized_statically(
        quantization.QuantizableShuffleNetV2(*SHUFFLENET, num_classes=4)
    )


lstm = partial(networks.Tagger, nn.LSTM)

ZOO = [
    # Vision
    Architecture("resnet18", models.resnet18, IMAGES, (TRACED,), (SCRIPTED, FROZEN)),
    Architecture(
        "mobilenet_v2", partial(models.MobileNetV2, **MOBILENET_V2), IMAGES, (FROZEN,)
    ),
    Architecture(
        "mobilenet_v3",
        partial(models.mobilenet_v3_small, width_mult=0.25),
        IMAGES,
        (),
        (SCRIPTED, TRACED),
    ),
    Architecture(
        "shufflenet",
        partial(models.ShuffleNetV2, *SHUFFLENET),
        IMAGES,
        (TRACED,),
        (SCRIPTED,),
    ),
    Architecture(
        "squeezenet",
        partial(models.squeezenet1_1, num_classes=4),
        IMAGES,
        (SCRIPTED,),
        (FROZEN,),
    ),
    Architecture("efficientnet", efficientnet, IMAGES, (SCRIPTED,), (TRACED,)),
    Architecture("convnext", convnext, IMAGES, (SCRIPTED,), (TRACED,)),
    Architecture(
        "vit",
        partial(models.VisionTransformer, 32, 8, 1, 2, 16, 32),
        IMAGES,
        (TRACED,),
        (SCRIPTED, FROZEN),
    ),
    Architecture("swin", swin, IMAGES, (SCRIPTED, TRACED)),
    Architecture("deeplab_v3", deeplab, IMAGES, (SCRIPTED,), (TRACED,)),
    Architecture("lraspp", lraspp, IMAGES, (), (SCRIPTED,)),
    Architecture("r2plus1d", r2plus1d, CLIPS, (), (SCRIPTED,)),
    Architecture(
        "raft_small", models.optical_flow.raft_small, IMAGE_PAIR, (), (SCRIPTED, TRACED)
    ),
    # Detection
    Architecture("ssdlite", ssdlite, IMAGE_LIST, (), (SCRIPTED,)),
    Architecture(
        "faster_rcnn",
        partial(two_stage, detection.FasterRCNN),
        IMAGE_LIST,
        (SCRIPTED,),
        (FROZEN,),
    ),
    Architecture("mask_rcnn", mask_rcnn, IMAGE_LIST, (SCRIPTED,)),
    Architecture("keypoint_rcnn", keypoint_rcnn, IMAGE_LIST, (), (SCRIPTED,)),
    Architecture("retinanet", retinanet, IMAGE_LIST, (SCRIPTED,)),
    Architecture("fcos", fcos, IMAGE_LIST, (), (SCRIPTED,)),
    Architecture(
        "deformable",
        networks.DeformableRegions,
        (*IMAGES, REGIONS),
        (SCRIPTED, TRACED),
        (FROZEN,),
    ),
    # Recurrent
    Architecture("lstm", lstm, TOKENS, (SCRIPTED, TRACED), (FROZEN,)),
    Architecture(
        "gru", partial(networks.Tagger, nn.GRU), TOKENS, (SCRIPTED,), (TRACED,)
    ),
    Architecture(
        "rnn", partial(networks.Tagger, nn.RNN), TOKENS, (SCRIPTED,), (TRACED,)
    ),
    Architecture(
        "packed_lstm",
        partial(networks.PackedTagger, nn.LSTM),
        TOKENS,
        (SCRIPTED,),
        (TRACED, FROZEN),
    ),
    # Transformers
    Architecture("transformer", transformer, SEQUENCES * 2, (SCRIPTED,), (TRACED,)),
    Architecture("encoder", encoder, SEQUENCES, (TRACED,), (SCRIPTED, FROZEN)),
    Architecture("gpt", networks.Gpt, TOKENS, (SCRIPTED, TRACED), (FROZEN,)),
    # Quantized
    Architecture(
        "quantized_lstm",
        partial(quantized_dynamically, lstm),
        TOKENS,
        (SCRIPTED,),
        (TRACED,),
    ),
    Architecture(
        "quantized_linear",
        partial(quantized_dynamically, perceptron),
        SEQUENCES,
        (SCRIPTED, TRACED),
        (FROZEN,),
    ),
    Architecture(
        "quantized_mobilenet", quantized_mobilenet, IMAGES, (SCRIPTED,), (FROZEN,)
    ),
    Architecture("quantized_resnet", quantized_resnet, IMAGES, (), (SCRIPTED, TRACED)),
    Architecture("quantized_shufflenet", quantized_shufflenet, IMAGES, (), (SCRIPTED,)),
    # The rest of the language
    Architecture("spectral", networks.Spectral, WAVES, (SCRIPTED, TRACED)),
    Architecture("structured", networks.Structured, SEQUENCES, (SCRIPTED,)),
    Architecture("ensemble", networks.Ensemble, SEQUENCES, (SCRIPTED,), (TRACED,)),
    Architecture("autocast", networks.MixedPrecision, SEQUENCES, (SCRIPTED,)),
]


def convert(
    model: nn.Module, inputs: tuple[object, ...], form: Form
) -> torch.jit.ScriptModule:
    if form is TRACED:
        return torch.jit._trace.trace(model, inputs, check_trace=False, strict=False)
    scripted = torch.jit._script.script(model)
    return torch.jit._freeze.freeze(scripted) if form is FROZEN else scripted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=["quick", "all"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    # TorchScript is deprecated, and the tracer remarks on each constant that it records.
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for architecture in ZOO:
        forms = architecture.quick + (
            architecture.slow if arguments.set == "all" else ()
        )
        for form in forms:
            model = convert(architecture.build().eval(), architecture.inputs, form)
            model.save(arguments.folder / f"{architecture.name}-{form.value}.pt")


if __name__ == "__main__":
    main()
