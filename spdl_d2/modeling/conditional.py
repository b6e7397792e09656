"""DISC's conditional net: the box head again, behind a noise input."""

import torch
from torch import Tensor, nn

from .heads import Maps, RegionHead


class ConditionalNet(nn.Module):
    """A uniform noise channel joins the feature map, and a 1x1 convolution restores its width."""

    def __init__(self, *, head: RegionHead, channels: int, samples: int, noise: float) -> None:
        super().__init__()
        self.head, self.samples, self.noisy = head, samples if noise else 1, bool(noise)
        # The convolution in two parts, so that the K samples share the costly one. It starts as
        # the identity, since the head comes from W0.
        self.mix = nn.Linear(channels, channels)
        nn.init.eye_(self.mix.weight)
        nn.init.zeros_(self.mix.bias)
        self.noise_weights = nn.Parameter(noise * torch.randn(channels))

    def forward(
        self, maps: Maps, boxes: Tensor, generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """One image's K score tables (K, B, C + 1) and offsets (K, B, 4)."""
        noisy = {}
        for name, features in maps.items():
            mixed = self.mix(features.permute(1, 2, 0))
            noise = torch.rand(self.samples, *mixed.shape[:2], 1, generator=generator) - 0.5
            weights = (self.noise_weights * self.noisy).to(mixed.dtype)
            noisy[name] = mixed.addcmul(noise.to(mixed), weights).permute(0, 3, 1, 2)
        copies = [
            dict(zip(noisy, planes, strict=True)) for planes in zip(*noisy.values(), strict=True)
        ]
        scores, offsets = self.head(copies, [boxes] * self.samples)
        return scores.unflatten(0, (self.samples, -1)), offsets.view(self.samples, -1, 4)
