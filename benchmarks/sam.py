"""Segment Anything 2.1 tiny, prompted on a grid. It needs the extra [peers], and downloads its weights."""

import numpy as np
import torch
from PIL import Image

GRID, SIDE = 32, 1024  # prompts each way, and px of the network's input
PROMPTS_AT_ONCE = {"cpu": 4, "cuda": 64}


def segment_anything(device):
    """A function from a file to the predicted IoU of every mask. Filtering the masks would cost more."""
    from transformers import Sam2Model

    network = Sam2Model.from_pretrained("facebook/sam2.1-hiera-tiny").eval().to(device)
    steps = torch.linspace(0.5, GRID - 0.5, GRID, device=device) * (SIDE / GRID)
    batches = (
        torch.cartesian_prod(steps, steps).view(1, -1, 1, 2).split(PROMPTS_AT_ONCE[steps.device.type], 1)
    )

    @torch.inference_mode()
    def qualities(path):
        rgb = np.asarray(Image.open(path).convert("RGB").resize((SIDE, SIDE))) / 255
        rgb = torch.tensor((rgb - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225), dtype=torch.float32)
        seen = network.get_image_embeddings(rgb.permute(2, 0, 1)[None].contiguous().to(device))
        return torch.cat(
            [network(image_embeddings=seen, input_points=p).iou_scores for p in batches], 1
        ).cpu()

    return qualities
