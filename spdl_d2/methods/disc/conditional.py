"""DISC's conditional net: the region head again, behind a noise input."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...modeling.fast_rcnn.heads import RegionHead
from ...modeling.meta_arch import Features


class ConditionalNet(nn.Module):
    """A uniform noise channel joins the features, and a 1x1 convolution restores their width.

    Args:
        channels: of the features.
        samples: K, how many draws of the noise are scored.
        noise: the starting spread of the noise channel's weights. With 0 there is one sample.
    """

    def __init__(self, *, head: RegionHead, channels: int, samples: int, noise: float) -> None:
        super().__init__()
        self.head, self.samples, self.noisy = head, samples if noise else 1, bool(noise)
        # The convolution in two parts, so that the K samples share the costly one. It starts as
        # the identity, since the head comes from W0.
        self.mix = nn.Linear(channels, channels)
        nn.init.eye_(self.mix.weight)
        nn.init.zeros_(self.mix.bias)
        self.noise_weights = nn.Parameter(noise * torch.randn(channels))

    def _noisy_copies(
        self, features: Features, generator: torch.Generator | None
    ) -> list[Features]:
        copies: list[Features] = [{} for _ in range(self.samples)]
        for name, maps in features.items():
            mixed = self.mix(maps.permute(1, 2, 0))
            noise = torch.rand(self.samples, *mixed.shape[:2], 1, generator=generator) - 0.5
            weights = self.noise_weights if self.noisy else 0 * self.noise_weights
            noisy = mixed.addcmul(noise.to(mixed), weights.to(mixed.dtype)).permute(0, 3, 1, 2)
            for copy, noisy_maps in zip(copies, noisy.unbind(0), strict=True):
                copy[name] = noisy_maps
        return copies

    def forward(
        self,
        features: Sequence[Features],
        boxes: Tensor,
        generators: Sequence[torch.Generator | None] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """
        Args:
            features: of N images, (C, H, W) each.
            boxes: (N, B, 4) xyxy.
            generators: one for each image's noise; by default torch's own.

        Returns:
            (N, K, B, classes + 1) score tables, and (N, K, B, 4) deltas.
        """
        images = zip(features, generators or [None] * len(features), strict=True)
        copies = [copy for image in images for copy in self._noisy_copies(*image)]
        repeated = boxes[:, None].expand(-1, self.samples, -1, -1).flatten(0, 1)
        scores, deltas = self.head(self.head.prepare_padded(copies), repeated)
        by_image = (len(features), self.samples)
        return scores.unflatten(0, by_image), deltas[:, :, 0].unflatten(0, by_image)
