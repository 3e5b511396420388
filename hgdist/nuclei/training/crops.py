"""Random crops of the samples, turned, flipped and scaled, with what the network should say of them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hgdist.nuclei.training.samples import FINER, UNSURE, UNTYPED, Sample

SIDE = 128
SCALES = (0.75, 1.33)
STRETCH = 1.12
GLASS = 0.92  # what a crop shows beyond its sample


class Targets(NamedTuple):
    nuclear: Tensor
    """For each pixel: 1, 0 or UNSURE. The other targets are for each cell of 2×2 pixels."""
    centre: Tensor
    """A bump of height 1 on each nucleus's centroid, as wide as the nucleus is large."""
    votes: Tensor
    """The way down and right to the centroid, in cells."""
    weight: Tensor
    """0 outside nuclei; less inside large ones, so that they do not drown the small."""
    types: Tensor


def uniform(low: float, high: float, *shape: int, device: torch.device) -> Tensor:
    return torch.empty(shape, device=device).uniform_(low, high)


def log_uniform(low: float, high: float, *shape: int, device: torch.device) -> Tensor:
    return uniform(math.log(low), math.log(high), *shape, device=device).exp()


class Cropper:
    """All samples end to end on one device. Each group of samples gets its share of the crops, by area."""

    def __init__(self, groups: Sequence[tuple[float, Sequence[Sample]]], device: torch.device) -> None:
        samples = [sample for _, group in groups for sample in group]
        areas = [np.array([sample.rgb.size // 3 for sample in group]) for _, group in groups]
        chances = np.concatenate([share * area / area.sum() for (share, _), area in zip(groups, areas, strict=True)])
        types = np.full((len(samples), 1 + max(len(sample.types) for sample in samples)), UNTYPED)
        for row, sample in zip(types, samples, strict=True):
            row[1 : 1 + len(sample.types)] = sample.types
        self.device = device
        self.rgb, self.labels, self.types, self.sizes, self.starts, self.ends_of_chance = (
            torch.as_tensor(array, device=device)
            for array in (
                np.concatenate([sample.rgb.reshape(-1, 3) for sample in samples]),
                np.concatenate([sample.labels.ravel() for sample in samples]),
                types,
                np.array([sample.rgb.shape[:2] for sample in samples]),
                np.r_[0, np.concatenate(areas).cumsum()],
                (chances.cumsum() / chances.sum())[:-1].astype(np.float32),
            )
        )

    def draw(self, count: int) -> tuple[Tensor, Targets]:
        """Pictures (count × 3 × SIDE × SIDE, from 0 to 1) and their targets."""
        chosen = torch.bucketize(torch.rand(count, device=self.device), self.ends_of_chance)
        height, width = self.sizes[chosen].T[..., None, None]
        start = self.starts[chosen, None, None]
        y, x = self._places(height, width)
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)

        def index(rows: Tensor, columns: Tensor, finer: int = 1) -> Tensor:
            rows, columns = rows.clamp(min=0).minimum(height * finer - 1), columns.clamp(min=0)
            return start * finer**2 + rows * (width * finer) + columns.minimum(width * finer - 1)

        labels = self.labels[index((y * FINER).long(), (x * FINER).long(), FINER)] * inside
        top, left = (y - 0.5).floor(), (x - 0.5).floor()
        corners = [self.rgb[index(top.long() + i, left.long() + j)].float() for i in (0, 1) for j in (0, 1)]
        down, right = (y - 0.5 - top)[..., None], (x - 0.5 - left)[..., None]
        rgb = corners[0].lerp(corners[1], right).lerp(corners[2].lerp(corners[3], right), down) / 255
        rgb = rgb.where(inside[..., None], GLASS).permute(0, 3, 1, 2).contiguous()
        return rgb, make_targets(labels.long(), self.types[chosen])

    def _places(self, height: Tensor, width: Tensor) -> tuple[Tensor, Tensor]:
        """Where each pixel of each crop lies in its sample. A third keep the sample's own pixels, unblurred."""
        shape, device = height.shape, self.device
        exact = torch.rand(shape, device=device) < 1 / 3
        quarters = uniform(0, 4, *shape, device=device)
        angle = quarters.floor().where(exact, quarters) * (math.pi / 2)
        scale = log_uniform(*SCALES, *shape, device=device)
        tall, wide = (scale * log_uniform(1 / STRETCH, STRETCH, 2, *shape, device=device)).where(~exact, 1.0)
        wide = wide * uniform(-1, 1, *shape, device=device).sign()
        steps = torch.arange(SIDE, device=device) - (SIDE - 1) / 2
        rows, columns, cos, sin = steps[:, None] * tall, steps * wide, angle.cos(), angle.sin()

        def middle(length: Tensor) -> Tensor:
            # Drawn over a wider range and pushed back in, so that a sample's rim is seen about as often as its middle.
            half = (SIDE / 2 * scale.where(~exact, 1.0)).minimum(length / 2)
            place = half / 2 + torch.rand(shape, device=device) * (length - half)
            return place.clamp(half, length - half).round()

        return middle(height) + rows * cos + columns * sin, middle(width) - rows * sin + columns * cos


def make_targets(labels: Tensor, types: Tensor) -> Targets:
    """Targets for label pictures, given each one's types by label. A cut nucleus's centre is that of its part."""
    height, width = labels.shape[1:]
    y, x = torch.meshgrid(*(torch.arange(n, device=labels.device) for n in (height, width)), indexing="ij")
    owners = labels.clamp(min=0)
    # Background adds nothing, and is spread out because a GPU adds to one place slowly.
    slots = owners.where(owners > 0, (y * width + x) % types.shape[1]).flatten(1)
    area, rows, columns = (
        torch.zeros_like(types).scatter_add(1, slots, (values * (owners > 0)).flatten(1)) for values in (1, y, x)
    )
    cells = functional.max_pool2d(owners.float(), 2).long()

    def of_cells(by_label: Tensor) -> Tensor:
        return by_label.gather(1, cells.flatten(1)).view_as(cells)

    size = of_cells(area).clamp(min=1)
    votes = torch.stack([of_cells(rows) / size - y[::2, ::2] - 0.5, of_cells(columns) / size - x[::2, ::2] - 0.5], 1)
    spread = (0.45 * (size / math.pi).sqrt()).clamp(2.2, 5)
    centre = (votes.square().sum(1) / (-2 * spread**2)).exp() * (size / 20).clamp(max=1) * (cells > 0)
    weight = (100 / size).sqrt().clamp(max=1.5) * (cells > 0)
    return Targets(labels.clamp(UNSURE, 1), centre, votes / 2, weight, of_cells(types))
