"""Other labs' stains, scanners and files, imitated. Pictures are count × 3 × rows × columns, from 0 to 1."""

from functools import cache

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional

from hgdist.nuclei.training.crops import log_uniform, uniform

# Hematoxylin and eosin as they look on scanned slides, in optical density, and what is left.
STAINS = ((0.62, 0.72, 0.31), (0.18, 0.88, 0.44), (0.17, -0.44, 0.88))
YCBCR = ((0.299, 0.587, 0.114), (-0.169, -0.331, 0.5), (0.5, -0.419, -0.081))


def augment(rgb: Tensor) -> Tensor:
    return compress(add_noise(refocus(relight(restain(rgb)))).clamp(0, 1)).clamp(0, 1)


def restain(rgb: Tensor) -> Tensor:
    """More or less of each stain, of other hues."""
    count, device = len(rgb), rgb.device
    stains, unmix = _with_inverse(STAINS, device)
    strength = uniform(0.2, 1.2, count, 1, 1, device=device)
    amounts = log_uniform(0.55, 1.8, count, 3, 1, device=device) * log_uniform(0.6, 1.5, count, 1, 1, device=device)
    others = (stains + strength * uniform(-0.16, 0.16, count, 3, 3, device=device)) * amounts**strength
    return (-_mix(-rgb.clamp(min=0.01).log(), unmix @ others)).exp().clamp(max=1)


def relight(rgb: Tensor) -> Tensor:
    """Another scanner's gamma, saturation and flare, and tinted glass."""
    count, device = len(rgb), rgb.device
    rgb = rgb ** log_uniform(0.75, 1.33, count, 1, 1, 1, device=device)
    rgb = rgb.mean(1, keepdim=True).lerp(rgb, log_uniform(0.6, 1.4, count, 1, 1, 1, device=device))
    glass = uniform(0.78, 1.08, count, 1, 1, 1, device=device) + uniform(-0.07, 0.07, count, 3, 1, 1, device=device)
    flare = uniform(-0.08, 0.2, count, 1, 1, 1, device=device)
    return ((rgb * (1 - flare) + flare) * glass).where(_some(rgb, 0.5), rgb)


def refocus(rgb: Tensor) -> Tensor:
    """Blur some pictures and sharpen others."""
    count, device = len(rgb), rgb.device
    spread = log_uniform(0.5, 1.6, count, 1, 1, device=device)
    steps = torch.arange(rgb.shape[-1], device=device)
    blur = ((steps[:, None] - steps).square() / (-2 * spread**2)).clamp(min=-30).softmax(-1)[:, None]
    amount = uniform(-0.8, 0.3, count, 1, 1, 1, device=device).where(_some(rgb, 0.65), 1.0)
    return rgb.lerp(blur @ rgb @ blur.mT, amount)


def add_noise(rgb: Tensor) -> Tensor:
    return rgb + torch.randn_like(rgb) * uniform(-0.02, 0.025, len(rgb), 1, 1, 1, device=rgb.device).clamp(min=0)


def compress(rgb: Tensor) -> Tensor:
    """JPEG's losses, for half of the pictures: colour at half size, and rounded cosines of 8×8 blocks."""
    count, _, height, width = rgb.shape
    to_ycbcr, to_rgb = _with_inverse(YCBCR, rgb.device)
    planes = _mix(rgb, to_ycbcr.T)
    colour = functional.interpolate(functional.avg_pool2d(planes[:, 1:], 2), scale_factor=2, mode="bilinear")
    blocks = torch.cat([planes[:, :1], colour], 1).view(count, 3, height // 8, 8, width // 8, 8).transpose(3, 4)
    cosines, coarseness = _block_cosines(rgb.device)
    step = coarseness * log_uniform(0.15, 1.2, count, 1, 1, 1, 1, device=rgb.device)
    rounded = ((blocks.flatten(-2) @ cosines.T / step).round() * step) @ cosines
    planes = rounded.unflatten(-1, (8, 8)).transpose(3, 4).reshape(rgb.shape)
    return _mix(planes, to_rgb.T).where(_some(rgb, 0.5), rgb)


def _some(rgb: Tensor, share: float) -> Tensor:
    return torch.rand(len(rgb), 1, 1, 1, device=rgb.device) < share


def _mix(planes: Tensor, matrix: Tensor) -> Tensor:
    """Each pixel, as a row, times a 3×3 matrix: one for all pictures or one each."""
    return sum((planes[:, i, None] * matrix[..., i, :, None, None] for i in range(3)), planes.new_zeros(()))


@cache
def _with_inverse(matrix: tuple[tuple[float, ...], ...], device: torch.device) -> tuple[Tensor, Tensor]:
    return torch.tensor(matrix, device=device), torch.tensor(matrix).inverse().to(device)


@cache
def _block_cosines(device: torch.device) -> tuple[Tensor, Tensor]:
    """The cosine transform of a flattened block, and rounding steps that grow with frequency as JPEG's do."""
    cosines = dct(np.eye(8), axis=0, norm="ortho")
    steps = np.minimum(10 + 2 * np.add.outer(np.arange(8) ** 2, np.arange(8) ** 2), 110) / 255
    return torch.tensor(np.kron(cosines, cosines)).float().to(device), torch.tensor(steps.ravel()).float().to(device)
