"""Three of the jobs, as a user of PyTorch would write them. Each has the same input and output as gpuconv's job."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch.nn import functional

from benchmarks.jobs import HEAT_MAPS, IMAGENET, affine_for
from gpuconv.model.geometry import Size

Steps = Callable[[torch.Tensor], torch.Tensor]


def peers(size: Size, device: str) -> dict[str, Steps]:
    """Return the PyTorch function for each job's name. The constants and the warp's grid are computed once, here."""
    width, height = size
    mean, std = (torch.tensor(IMAGENET[name], device=device).view(1, 3, 1, 1) for name in ("mean", "std"))
    bt601 = torch.tensor([[1.164, 0, 1.596], [1.164, -0.392, -0.813], [1.164, 2.017, 0]], device=device) / 255
    zero = torch.tensor([16.0, 128, 128], device=device).view(1, 3, 1, 1)

    def to_tensor(frames: torch.Tensor) -> torch.Tensor:
        luma = frames[:, : size.pixels].view(-1, 1, height, width)
        chroma = frames[:, size.pixels :].view(-1, height // 2, width // 2, 2).permute(0, 3, 1, 2)
        planes = [
            functional.interpolate(plane.float(), (224, 224), mode="bicubic", antialias=True)
            for plane in (luma, chroma)
        ]
        rgb = torch.einsum("ij,njhw->nihw", bt601, torch.cat(planes, 1) - zero)
        return (rgb.clamp(0, 1) - mean) / std

    def enlarge(maps: torch.Tensor) -> torch.Tensor:
        return functional.interpolate(maps.permute(2, 0, 1)[None], scale_factor=8, mode="bicubic")[0].permute(1, 2, 0)

    y, x = np.mgrid[:height, :width]
    points = np.stack([x, y, np.ones_like(x)], -1) @ cv2.invertAffineTransform(affine_for(size)).T
    grid = torch.tensor((2 * points + 1) / size - 1, dtype=torch.float32, device=device)

    def warp(frames: torch.Tensor) -> torch.Tensor:
        planes = frames.permute(0, 3, 1, 2).float()
        warped = functional.grid_sample(planes, grid.expand(len(frames), -1, -1, -1), align_corners=False)
        return warped.round().to(torch.uint8).permute(0, 2, 3, 1)

    return {
        "NV12 to a 224x224 tensor": to_tensor,
        f"`resize`, {HEAT_MAPS} float channels, enlarged 8 times": enlarge,
        "RGB, affine warp, bilinear": warp,
    }
