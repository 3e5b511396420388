"""The recipe: learn from outlines and bare dots, grow outlines around the dots, then learn from all of them."""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.lr_scheduler import LambdaLR

from hgdist.nuclei.net import MIDDLE, SPREAD
from hgdist.nuclei.training.augment import augment
from hgdist.nuclei.training.blanks import make_blanks
from hgdist.nuclei.training.crops import Cropper, Targets
from hgdist.nuclei.training.model import Network, export
from hgdist.nuclei.training.samples import UNSURE, UNTYPED, Sample, grow
from hgdist.nuclei.voting import CENTRE, DOWN

log = logging.getLogger(__name__)

OUTLINED_SHARE, DOTTED_SHARE, BLANK_SHARE = 0.35, 0.6, 0.05
BLANKS = 96
FIRST_STAGE_SHARE = 0.25
LEARNING_RATE, WEIGHT_DECAY = 8e-3, 0.05
CENTRE_WEIGHT, VOTE_WEIGHT, TYPE_WEIGHT = 6.0, 0.3, 0.4


def train(samples: Sequence[Sample], *, steps: int, batch: int, seed: int, outliner: bytes | None = None) -> bytes:
    """New weights. `outliner` is weights that grow the outlines around dots, in place of the first stage."""
    torch.manual_seed(seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = Network().to(device, memory_format=torch.channels_last)
    outlined, dotted = [s for s in samples if s.dots is None], [s for s in samples if s.dots is not None]
    blanks = make_blanks(BLANKS, seed)

    def learn(dotted: list[Sample], steps: int) -> bytes:
        groups = [(OUTLINED_SHARE, outlined), (DOTTED_SHARE, dotted), (BLANK_SHARE, blanks)]
        fit(network, Cropper([group for group in groups if group[1]], device), steps=steps, batch=batch)
        return export(network)

    if dotted and outliner is None:
        first_steps = round(steps * FIRST_STAGE_SHARE)
        outliner, steps = learn(dotted, first_steps), steps - first_steps
    return learn([grow(sample, outliner) for sample in dotted] if outliner else [], steps)


def fit(network: Network, cropper: Cropper, *, steps: int, batch: int) -> None:
    kernels, others = ([p for p in network.parameters() if (p.ndim > 1) == wanted] for wanted in (True, False))
    groups = [{"params": kernels, "weight_decay": WEIGHT_DECAY}, {"params": others, "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, LEARNING_RATE, betas=(0.9, 0.98), fused=True)
    # Up over the first twentieth, and down over the last two thirds.
    schedule = LambdaLR(optimiser, lambda done: min(20 * (done + 1), steps, 1.5 * (steps - done)) / steps)
    network.train()
    for step in range(1, steps + 1):
        rgb, targets = cropper.draw(batch)
        cells, types = network(((augment(rgb) * 255 - MIDDLE) / SPREAD).contiguous(memory_format=torch.channels_last))
        loss = measure_loss(cells, types, targets)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        schedule.step()
        if step % 500 == 0 or step == steps:
            log.info("step %d of %d: loss %.3f", step, steps, loss.item())


def measure_loss(cells: Tensor, types: Tensor, targets: Targets) -> Tensor:
    def weighted(losses: Tensor, weight: Tensor) -> Tensor:
        return (losses * weight).sum() / weight.sum().clamp(min=1)

    logits = functional.pixel_shuffle(cells[:, :CENTRE], 2)[:, 0]
    nuclear = functional.binary_cross_entropy_with_logits(logits, (targets.nuclear > 0).float(), reduction="none")
    centre = functional.binary_cross_entropy_with_logits(cells[:, CENTRE], targets.centre)
    votes = functional.smooth_l1_loss(cells[:, DOWN:], targets.votes, reduction="none", beta=0.5).sum(1)
    types = functional.interpolate(types, scale_factor=2)
    typed = functional.cross_entropy(types, targets.types, ignore_index=UNTYPED, reduction="none", label_smoothing=0.05)
    return (
        weighted(nuclear, targets.nuclear != UNSURE)
        + CENTRE_WEIGHT * centre
        + VOTE_WEIGHT * weighted(votes, targets.weight)
        + TYPE_WEIGHT * weighted(typed, targets.weight * (targets.types != UNTYPED))
    )
