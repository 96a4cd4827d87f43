"""What the network is trained to give, and the optimiser. The prior and its tuning share both."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from texeltorch.network.unet import Network, reduced_precision

MOMENTUM = 0.85
DECAY = 0.03  # of the weights, per unit of rate
PLANE_WEIGHTS = (1.0, 2.0, 2.0)  # in the loss: inside, outline, depth


def outlines_of(labels: Tensor) -> Tensor:
    """(B, H, W) bool: the pixels on either side of a change in the labels."""
    outline = torch.zeros_like(labels, dtype=torch.bool)
    for axis in (1, 2):
        change = labels.diff(dim=axis) != 0
        for start in (0, 1):
            outline.narrow(axis, start, change.shape[axis]).logical_or_(change)
    return outline


def targets_of(labels: Tensor) -> Tensor:
    """(B, 3, H, W) inside, outline and depth planes of (B, H, W) labels; 0 is the background."""
    outline = outlines_of(labels)
    distances = np.stack([ndimage.distance_transform_edt(~plane) for plane in outline.cpu().numpy()])
    distance = (torch.from_numpy(distances).float().to(labels.device) + 0.5) * (labels > 0)
    deepest = distance.new_ones(int(labels.max()) + 1)
    deepest.scatter_reduce_(0, labels.flatten().long(), distance.flatten(), "amax")
    return torch.stack([(labels > 0).float(), outline.float(), distance / deepest[labels]], 1)


def train(network: Network, batches: Iterable[Tensor], steps: int, rate: float) -> Iterator[Tensor]:
    """Take a step on each batch, and yield its loss. The rate rises quickly to `rate` and falls to zero.

    A batch is (B, 7, P, P): a standardised picture, its targets, and where those are known. It is turned
    and mirrored here.
    """
    parameters = list[Tensor](network.parameters())
    momenta = [torch.zeros_like(parameter) for parameter in parameters]
    emphasis = parameters[0].new_tensor(PLANE_WEIGHTS)[:, None, None]
    for step, batch in zip(range(steps), batches, strict=False):
        batch = batch.flip([[], [2], [3], [2, 3]][step % 4])
        batch = batch.mT if step % 8 > 3 else batch
        with torch.enable_grad(), reduced_precision(batch.device):
            planes = network(batch[:, :3])[0].float()
            loss = F.binary_cross_entropy_with_logits(planes, batch[:, 3:6], batch[:, 6:] * emphasis)
        share = min(1, (step + 1) / steps**0.4, 1.5 * (1 - step / steps))
        _muon_step(parameters, torch.autograd.grad(loss, parameters), momenta, rate * share)
        yield loss.detach()


@torch.no_grad()
def _muon_step(
    parameters: list[Tensor], gradients: tuple[Tensor, ...], momenta: list[Tensor], rate: float
) -> None:
    """Muon (Jordan and others, 2024): Nesterov momentum, with each convolution's update orthogonalised.

    `torch.optim.Muon` takes only matrices, and always computes in bfloat16, which most CPUs emulate.
    """
    torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
    updates = torch._foreach_lerp(gradients, momenta, MOMENTUM)
    torch._foreach_div_(updates, torch._foreach_add(torch._foreach_norm(updates), 1e-12))
    steps = [one if one.ndim > 1 else one.mul_(len(one) ** 0.5 / 2) for one in updates]
    for outputs in {len(one) for one in steps if one.ndim > 1}:
        _orthogonalise([one for one in steps if one.ndim > 1 and len(one) == outputs])
    torch._foreach_mul_([parameter for parameter in parameters if parameter.ndim > 1], 1 - rate * DECAY)
    torch._foreach_sub_(parameters, steps, alpha=rate)


def _orthogonalise(updates: list[Tensor]) -> None:
    """Newton-Schulz steps bring every singular value of these convolutions' updates, of length 1, near 1.

    The steps are taken on the small Gram matrices, all at once, and applied in place at the end.
    """
    matrices = [one.permute(0, 2, 3, 1).flatten(1) for one in updates]  # as they are stored
    gram = torch.stack([one @ one.T for one in matrices])
    total = factor = _newton_schulz(gram)
    for _ in range(3):
        factor = _newton_schulz(gram := factor @ gram @ factor)
        total = factor @ total
    for update, matrix, factor in zip(updates, matrices, total, strict=True):
        update.copy_((factor @ matrix).view(len(update), *update.shape[2:], -1).permute(0, 3, 1, 2))


def _newton_schulz(gram: Tensor) -> Tensor:
    factor = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
    factor.diagonal(dim1=1, dim2=2).add_(3.4445)
    return factor
