"""The U-Net that maps a picture to inside, outline and depth planes."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from texeltorch.views.exposure import Exposure

PLANES = 3  # logits of: inside a texel, on an outline, and the distance from the outline over its greatest
PRIOR = Path(__file__).with_name("prior.pt")  # written by `python -m fitting.prior`


def _layer(inputs: int, outputs: int, stride: int = 1, size: int = 3, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, dilation * (size - 1) // 2, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Network(nn.Module):
    """`widths` are the channels at 1/2, 1/4, ... size. No layer runs at full size: the first one halves
    the picture, and the last one unfolds 2x2 blocks."""

    def __init__(self, widths: Sequence[int], standardised: bool = True) -> None:
        super().__init__()
        self.standardised = standardised  # or else its input is the colours as they are, from -2 to 2
        *finer, coarsest = widths
        self.stride = 2 ** len(widths)
        self.down = nn.ModuleList(
            nn.Sequential(_layer(inputs, width, 2, 4 if inputs == 3 else 3), _layer(width, width))
            for inputs, width in pairwise([3, *finer])
        )
        self.bottom = _layer(finer[-1], coarsest, 2)
        self.context = nn.Sequential(_layer(coarsest, coarsest), _layer(coarsest, coarsest, dilation=2))
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(_layer(width, width) for width in finer)
        self.head = nn.Conv2d(widths[0], 4 * PLANES, 3, padding=1)

    @staticmethod
    def of(weights: dict[str, Tensor], standardised: bool = True) -> "Network":
        """A network with a float32 copy of these weights, on their device."""
        entries = [name for name in sorted(weights) if name.startswith("up.") and name.endswith(".0.weight")]
        with torch.random.fork_rng(devices=[]):  # the meta device would import SymPy, which is slower
            network = Network([len(weights[name]) for name in (*entries, "bottom.0.weight")], standardised)
        copies = {
            name: w.float().clone() if w.is_floating_point() else w.clone() for name, w in weights.items()
        }
        network.load_state_dict(copies, assign=True)
        return network.eval().to(memory_format=torch.channels_last)

    @staticmethod
    def prior(device: torch.device) -> "Network":
        """The network as trained on drawn scenes."""
        weights = torch.load(PRIOR, weights_only=True)
        return Network.of({name: weight.to(device) for name, weight in weights.items()})

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Standardised (B, 3, H, W), with sides that `stride` divides, to the planes (B, PLANES, H, W)
        and the decoder's features at a quarter of the size."""
        x, skipped = pictures.contiguous(memory_format=torch.channels_last), []
        for block in self.down:
            skipped.append(x := block(x))
        x = self.bottom(x)
        decoded = [x + self.context(x)]
        for depth in reversed(range(len(skipped))):
            coarse = F.interpolate(self.narrow[depth](decoded[-1]), scale_factor=2)
            decoded.append(self.up[depth](coarse.add_(skipped[depth])))
        return F.pixel_shuffle(self.head(decoded[-1]), 2), decoded[-2]

    def weights(self) -> dict[str, Tensor]:
        """What `of` takes. The convolutions are in float16, which halves a file."""
        return {name: w.half().contiguous() if w.ndim == 4 else w for name, w in self.state_dict().items()}

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    def frozen(self) -> "Network":
        """A copy that predicts more quickly, as each normalisation is folded into its convolution."""
        copy = deepcopy(self).requires_grad_(False)
        for layer in [*copy.modules()]:
            if isinstance(layer, nn.Sequential) and isinstance(layer[1], nn.BatchNorm2d):
                layer[0], layer[1] = fuse_conv_bn_eval(layer[0], layer[1]), nn.Identity()  # type: ignore[type-var]
        dtype = torch.bfloat16 if _has_bfloat16(self.device) else torch.float32
        return copy.to(dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def input_of(self, rgb: Tensor, exposure: Exposure) -> Tensor:
        """Colours (3, H, W) in [0, 1], as `predict` takes them."""
        return (exposure.near(rgb).standardise(rgb) if self.standardised else 4 * rgb - 2).to(
            self.head.weight
        )

    @torch.no_grad()
    def predict(self, picture: Tensor) -> tuple[Tensor, Tensor]:
        """The planes' logits and the features of one picture (3, H, W) of any size, on the CPU."""
        height, width = picture.shape[1:]
        padded = F.pad(picture[None], (0, -width % self.stride, 0, -height % self.stride), mode="replicate")
        with reduced_precision(self.device):
            planes, features = self(padded)
        return planes[0, :, :height, :width].float().contiguous().cpu(), features[0].cpu()


def reduced_precision(device: torch.device) -> torch.autocast:
    """bfloat16 on a CPU that computes in it. Cast weights are not cached, as within a caller's own autocast
    they would outlive the step that changes them."""
    return torch.autocast("cpu", enabled=_has_bfloat16(device), cache_enabled=False)


def _has_bfloat16(device: torch.device) -> bool:
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
