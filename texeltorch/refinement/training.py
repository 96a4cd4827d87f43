"""Training the network for a few seconds."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from texeltorch.refinement.network import Network
from texeltorch.refinement.piles import Chance
from texeltorch.segmentation.cues import blur

BATCH = 4  # patches per step; for the same time, more steps of fewer patches teach more
RATE = 0.04  # the length of an orthogonalised step
MOMENTUM = 0.85
DECAY = 0.03  # of the weights, per unit of rate
PLANE_WEIGHTS = (1.0, 2.0, 2.0)  # in the loss: inside, outline, depth
VARIETY = 1.3  # of light and colour; more carries better to other cameras and fits this one less closely


def targets_of(labels: Tensor) -> Tensor:
    """(B, 3, H, W) inside, outline and depth planes of (B, H, W) labels; 0 is the background."""
    outline = torch.zeros_like(labels, dtype=torch.bool)
    for axis in (1, 2):
        change = labels.diff(dim=axis) != 0
        for start in (0, 1):
            outline.narrow(axis, start, change.shape[axis]).logical_or_(change)
    distances = np.stack([ndimage.distance_transform_edt(~plane) for plane in outline.cpu().numpy()])
    distance = (torch.from_numpy(distances).float().to(labels.device) + 0.5) * (labels > 0)
    deepest = distance.new_ones(int(labels.max()) + 1)
    deepest.scatter_reduce_(0, labels.flatten(), distance.flatten(), "amax")
    return torch.stack([(labels > 0).float(), outline.float(), distance / deepest[labels]], 1)


def train(network: Network, patches: Tensor, steps: int, last: bool, chance: Chance) -> list[float]:
    """Fit (N, 9, P, P) patches of colour, targets and the targets' weights, and return each step's loss.

    The convolutions take orthogonalised momentum steps, which converge in a few hundred. Only in the `last`
    round does the rate fall all the way to zero.
    """
    device, parameters = patches.device, list[Tensor](network.train().parameters())
    momenta, losses = [torch.zeros_like(parameter) for parameter in parameters], []
    emphasis = patches.new_tensor(PLANE_WEIGHTS)[:, None, None]
    chosen, cameras = chance.index(len(patches), steps, BATCH), chance.normal(steps, 9, BATCH, 1, 1, 1)
    noise = chance.normal(16, *patches.shape[2:])
    halved = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    for step in range(steps):
        batch = patches[chosen[step]].flip([[], [2], [3], [2, 3]][step % 4])
        batch = batch.mT if step % 8 > 3 else batch
        rgb = _retaken(batch[:, :3], cameras[step], noise[step % len(noise)])
        with torch.autocast("cpu", enabled=halved):
            planes = network(rgb)
        loss = F.binary_cross_entropy_with_logits(planes.float(), batch[:, 3:6], batch[:, 6:] * emphasis)
        rate = RATE * min(1, (step + 1) / 5) * min(1, 0.2 * (not last) + 1.5 * (1 - step / steps))
        _descend(parameters, torch.autograd.grad(loss, parameters), momenta, rate)
        losses.append(loss.detach())
    return torch.stack(losses).tolist()


def _retaken(rgb: Tensor, camera: Tensor, noise: Tensor) -> Tensor:
    """The patches under another light, focus and exposure, a few in grey. `camera` holds normal draws."""
    saturation, colourless, focus, gain, lift, grain = camera[:6]
    rgb = rgb.mean(1, keepdim=True).lerp(rgb, (0.25 * VARIETY * saturation).exp() * (colourless > -1.4))
    rgb = rgb.lerp(blur(rgb.flatten(0, 1), 0.8).view(rgb.shape), (0.5 * focus).clamp(-0.8, 1))
    balance = torch.cat(list(camera[6:]), 1)
    rgb = (rgb - 0.4) * (VARIETY * (0.2 * gain + 0.05 * balance)).exp() + (0.4 + 0.08 * VARIETY * lift)
    return rgb.addcmul_(noise, 0.015 * grain)


@torch.no_grad()
def _descend(
    parameters: list[Tensor], gradients: tuple[Tensor, ...], momenta: list[Tensor], rate: float
) -> None:
    """One step for all parameters. `_foreach` operations make one call, and one GPU kernel, of a list."""
    torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
    updates = torch._foreach_lerp(gradients, momenta, MOMENTUM)
    torch._foreach_div_(updates, torch._foreach_add(torch._foreach_norm(updates), 1e-12))
    steps = [_orthogonal(one) if one.ndim > 1 else one * (len(one) ** 0.5 / 2) for one in updates]
    torch._foreach_mul_([parameter for parameter in parameters if parameter.ndim > 1], 1 - rate * DECAY)
    torch._foreach_sub_(parameters, steps, alpha=rate)


def _orthogonal(update: Tensor) -> Tensor:
    """Newton-Schulz steps bring every singular value of a convolution's update, of length 1, near 1."""
    matrix = update.permute(0, 2, 3, 1).flatten(1)  # as it is stored
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix.view(len(update), *update.shape[2:], -1).permute(0, 3, 1, 2)
