"""Training the network for a few seconds."""

import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from texeltorch.refinement.network import Network
from texeltorch.refinement.piles import Chance
from texeltorch.tune import T


def targets_of(labels: Tensor) -> Tensor:
    """(B, 3, H, W) inside, outline and depth planes of (B, H, W) labels; 0 is the background."""
    level = labels.float()[:, None]
    cross = torch.zeros_like(labels, dtype=torch.bool)
    for axis in (1, 2):
        change = labels.diff(dim=axis) != 0
        cross.narrow(axis, 0, change.shape[axis]).logical_or_(change)
        cross.narrow(axis, 1, change.shape[axis]).logical_or_(change)
    distance = torch.stack([torch.from_numpy(ndimage.distance_transform_edt(~c)) if c.any() else torch.ones(c.shape) for c in cross.cpu().numpy()])
    distance = (distance.float().to(labels.device) + 0.5) * (labels > 0)
    deepest = distance.new_ones(int(labels.max()) + 1).scatter_reduce(0, labels.flatten(), distance.flatten(), "amax")
    return torch.stack([(labels > 0).float(), cross.float(), distance / deepest[labels]], 1)


def vary(rgb: Tensor, chance: Chance) -> Tensor:
    """The patches under another light and camera."""
    count = len(rgb)
    k = T("aug",1.0)
    grey = rgb.mean(1, keepdim=True)
    saturation = chance.normal(count, 1, 1, 1).mul(0.25*k).exp() * (chance.uniform(count, 1, 1, 1) > T("grey",0.08))
    rgb = grey.lerp(rgb, saturation)
    soft = F.avg_pool2d(F.pad(rgb, (1, 1, 1, 1), mode="replicate"), 3, 1)
    rgb = rgb.lerp(soft, chance.uniform(count, 1, 1, 1, low=-0.8, high=0.8))
    gain = (chance.normal(count, 1, 1, 1) * 0.2*k + chance.normal(count, 3, 1, 1) * 0.05*k).exp()
    rgb = (rgb - 0.4) * gain + 0.4 + chance.normal(count, 1, 1, 1) * 0.08*k
    return rgb + chance.normal(1, 1, *rgb.shape[2:]) * chance.uniform(count, 1, 1, 1, high=0.025)


def orthogonal(update: Tensor) -> Tensor:
    """The nearest orthogonal matrix, roughly, by Newton-Schulz steps."""
    x = update / (update.norm() + 1e-12)
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def train(network: Network, patches: Tensor, steps: int, end: float, chance: Chance) -> list[float]:
    """Fit (N, 9, P, P) patches: colour, then targets, then the targets' weights."""
    network.train()
    parameters = list(network.parameters())
    momenta = [torch.zeros_like(p) for p in parameters]
    losses = []
    B=int(T("batch",4))
    for step in range(steps):
        batch = patches[chance.index(len(patches), B)]
        batch = batch.flip([axis for axis in (2, 3) if step >> axis - 2 & 1])
        batch = batch.mT if step & 4 else batch
        with torch.autocast(batch.device.type, enabled=bool(T("bf",1)) and batch.device.type == "cpu"):
            planes = network(vary(batch[:, :3], chance))
        loss = F.binary_cross_entropy_with_logits(planes.float(), batch[:, 3:6], batch[:, 6:] * batch.new_tensor([1,T("wo",2),T("wd",2)])[:,None,None])
        gradients = torch.autograd.grad(loss, parameters)
        rate = T("lr",0.03) * min(1, (step + 1) / 5) * min(1, end + (1 - step / steps) * 1.5)
        with torch.no_grad():
            for parameter, gradient, momentum in zip(parameters, gradients, momenta, strict=True):
                momentum.lerp_(gradient, 1 - T("mom",0.85))
                update = gradient.lerp(momentum, T("mom",0.85))
                if parameter.ndim == 4:
                    parameter.mul_(1-rate*T("decay",0.03)).sub_(orthogonal(update.flatten(1)).view(parameter.shape), alpha=rate)
                else:
                    parameter.sub_(update / (update.norm() + 1e-12), alpha=rate * 0.5 * len(update) ** 0.5)
        losses.append(loss.detach())
    return torch.stack(losses).tolist()
