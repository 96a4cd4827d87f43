"""The U-Net that maps a picture to inside, outline and depth planes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PLANES = 3  # inside a texel (logit), on an outline (logit), depth: distance from the outline, 0 to 1
WIDTHS = (16, 32, 48)  # channels at 1/2, 1/4 and 1/8 size; wider is truer and slower
STRIDE = 8


def _layer(inputs: int, outputs: int, stride: int = 1, size: int = 3, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, dilation * (size - 1) // 2, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Network(nn.Module):
    """No layer runs at full size: the first one halves it and the last one unfolds 2x2 blocks."""

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = WIDTHS
        self.down_fine = nn.Sequential(_layer(3, fine, 2, 4), _layer(fine, fine))
        self.down_middle = nn.Sequential(_layer(fine, middle, 2), _layer(middle, middle))
        self.down_coarse = _layer(middle, coarse, 2)
        self.context = nn.Sequential(_layer(coarse, coarse), _layer(coarse, coarse, dilation=2))
        self.from_coarse = nn.Conv2d(coarse, middle, 1)
        self.up_middle = _layer(middle, middle)
        self.from_middle = nn.Conv2d(middle, fine, 1)
        self.up_fine = _layer(fine, fine)
        self.head = nn.Conv2d(fine, 4 * PLANES, 3, padding=1)

    @staticmethod
    def of(weights: dict[str, Tensor]) -> "Network":
        """A network with a copy of these weights, on their device."""
        with torch.device("meta"):
            network = Network()
        network.load_state_dict({name: weight.clone() for name, weight in weights.items()}, assign=True)
        return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, rgb: Tensor) -> Tensor:
        """(B, 3, H, W) in [0, 1], H and W multiples of STRIDE, to (B, PLANES, H, W)."""
        fine = self.down_fine((4 * rgb - 2).contiguous(memory_format=torch.channels_last))
        middle = self.down_middle(fine)
        coarse = self.down_coarse(middle)
        coarse = coarse + self.context(coarse)
        middle = self.up_middle(middle + F.interpolate(self.from_coarse(coarse), scale_factor=2))
        fine = self.up_fine(fine + F.interpolate(self.from_middle(middle), scale_factor=2))
        return F.pixel_shuffle(self.head(fine), 2)

    @torch.no_grad()
    def predict(self, rgb: Tensor) -> Tensor:
        """(B, PLANES, H, W) values in [0, 1] for pictures (B, 3, H, W) of any size."""
        height, width = rgb.shape[2:]
        padding = (STRIDE, STRIDE + -width % STRIDE, STRIDE, STRIDE + -height % STRIDE)
        planes = self.eval()(F.pad(rgb, padding, mode="replicate"))
        return planes[..., STRIDE : STRIDE + height, STRIDE : STRIDE + width].sigmoid().contiguous()
