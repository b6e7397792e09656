"""The TIFFs of science and mapping, which Pillow misreads or cannot open. tifffile decodes them."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2  # TIFF's photometric interpretations.
_ALPHA = (1, 2)  # Its kinds of extra samples that are opacity.
_MOST_BANDS = 4  # Up to red, green, blue and infrared, the order of the bands can be assumed.


class OtherTiff(ImageFile.ImageFile):
    """Stands in for a TIFF that Pillow cannot open, and gives only its size."""

    format = "TIFF"

    def _open(self) -> None:
        import tifffile  # Slow to import.

        with tifffile.TiffFile(self.fp) as tiff:  # type: ignore[arg-type]
            self._mode, self._size = (
                "F",
                (tiff.pages.first.imagewidth, tiff.pages.first.imagelength),
            )


def is_tiff(start: bytes) -> bool:
    return start[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def needs_tifffile(image: Image.Image) -> bool:
    """Whether an opened file has more than 8 bits, or bands beyond its colours and opacity."""
    if image.format != "TIFF" or isinstance(image, OtherTiff):
        return image.format == "TIFF"
    tags, names = image.tag_v2, ExifTags.Base  # type: ignore[attr-defined]
    kind = tags.get(names.PhotometricInterpretation)
    opacity = sum(x in _ALPHA for x in tags.get(names.ExtraSamples, ()))
    has_further_bands = tags.get(names.SamplesPerPixel, 1) - opacity > (3 if kind == _RGB else 1)
    is_deep = max(tags.get(names.BitsPerSample, (1,))) > 8
    return kind in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB) and (is_deep or has_further_bands)


def read_tiff(path: Path | str) -> np.ndarray:
    """The first page as stored: (H, W) grey, or (H, W, 3 or 4) RGB or RGBA. Larger is brighter."""
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        has_opacity = bool(page.extrasamples) and page.extrasamples[-1] in _ALPHA
        bands = page.samplesperpixel - has_opacity
        if page.photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB):
            raise ValueError("its kind of colour is not read; save it as RGB")
        if bands > _MOST_BANDS and page.photometric != _RGB:
            raise ValueError(f"it has {bands} bands, and names no colours; save three as RGB")
        planes = page.asarray(squeeze=False)[:, 0]  # (planes, H, W, the samples in a plane)
    values = np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
    shades = values[..., :3] if bands >= 3 else values[..., 0]
    if page.nodata:  # GDAL's mark for what was not measured, such as -9999.
        shades = np.where(shades == page.nodata, np.nan if shades.dtype.kind == "f" else 0, shades)
    if page.photometric == _WHITE_IS_ZERO:
        shades = (2**page.bitspersample - 1 if shades.dtype.kind == "u" else 0) - shades
    if has_opacity and values.dtype in (np.uint8, np.uint16):
        return np.dstack([*[shades] * (3 if shades.ndim == 2 else 1), values[..., -1]])
    return shades
