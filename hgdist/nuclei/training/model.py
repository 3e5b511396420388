"""The network: a U of three levels, at a half, a quarter and an eighth of the picture's size."""

import io
import warnings

import onnx
import torch
from torch import Tensor, nn

from hgdist.nuclei.net import FORMAT, FORMAT_KEY, REACH_KEY, STRIDE_PX
from hgdist.nuclei.voting import CENTRE

# Channels at each level.
HALF, QUARTER, EIGHTH = 16, 32, 48
# A pixel lies up to 7 from the far side of its cell at the last level, the first layer sees 1 more, and each 3×3
# layer one cell of its level more.
REACH_PX = 7 + 1 + (4 + 8 + 8 + 4 + 2)


def _layer(inputs: int, outputs: int, side: int = 1, *, stride: int = 1, groups: int = 1) -> nn.Sequential:
    """A convolution. Its normalisation is folded into it on export, so no picture's statistics are used after that."""
    convolution = nn.Conv2d(inputs, outputs, side, stride, (side - stride) // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return (super().forward(x) + x).relu()


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.to_half = nn.Sequential(_layer(3, HALF, 4, stride=2), nn.ReLU())
        self.to_quarter = nn.Sequential(
            _layer(HALF, QUARTER, 2, stride=2), nn.ReLU(), _Residual(_layer(QUARTER, QUARTER, 3))
        )
        self.eighth = nn.Sequential(
            _layer(QUARTER, EIGHTH, 2, stride=2),
            nn.ReLU(),
            _Residual(_layer(EIGHTH, EIGHTH, 3)),
            _Residual(_layer(EIGHTH, EIGHTH, 3)),
            _layer(EIGHTH, QUARTER),
            nn.Upsample(scale_factor=2),
        )
        self.quarter = nn.Sequential(nn.ReLU(), _Residual(_layer(QUARTER, QUARTER, 3)))
        self.back_to_half = nn.Sequential(_layer(QUARTER, HALF), nn.Upsample(scale_factor=2))
        # Cells are many at this level, so its one 3×3 layer takes each channel alone.
        separable = _Residual(_layer(HALF, HALF, 3, groups=HALF), nn.ReLU(), _layer(HALF, HALF))
        self.cells = nn.Sequential(nn.ReLU(), separable, nn.Conv2d(HALF, 7, 1))
        self.types = nn.Conv2d(QUARTER, 3, 1)
        self.cells[-1].bias.data[: CENTRE + 1] = -2  # most pixels are background

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        half = self.to_half(rgb)
        quarter = self.to_quarter(half)
        quarter = self.quarter(self.eighth(quarter) + quarter)
        return self.cells(self.back_to_half(quarter) + half), self.types(quarter)


def export(network: Network) -> bytes:
    """The content of a weights file."""
    stream = io.BytesIO()
    example = torch.zeros(1, 3, STRIDE_PX, STRIDE_PX, device=next(network.parameters()).device)
    names = ["rgb", "cells", "types"]
    with warnings.catch_warnings():
        # The newer exporter writes the paths of the source files into the weights.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network,
            (example,),
            stream,
            dynamo=False,
            opset_version=17,
            input_names=names[:1],
            output_names=names[1:],
            dynamic_axes={name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in names},
        )
    model = onnx.load_from_string(stream.getvalue())
    onnx.helper.set_model_props(model, {FORMAT_KEY: FORMAT, REACH_KEY: str(REACH_PX)})
    return model.SerializeToString()
