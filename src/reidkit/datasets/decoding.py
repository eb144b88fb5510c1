"""Conversion of encoded images, PIL images and arrays to 8-bit RGB."""

from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image

MAX_PIXELS = 64_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")
_DECODABLE_EXTENSIONS = "bmp gif jfif jpe jpeg jpg pgm png pnm ppm tif tiff webp"
# Unsupported image formats are included, so that they raise an error instead of being ignored.
IMAGE_SUFFIXES = tuple(f".{name}" for name in f"{_DECODABLE_EXTENSIONS} avif heic heif".split())
_CHANNEL_COUNTS = (1, 3, 4)
_BACKGROUND_RGBA = (128, 128, 128, 255)  # transparent pixels are composited onto this colour
_MAX_12_BIT, _MAX_16_BIT = 4095, 65535
_TRANSPOSITIONS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def _convert_array_to_image(array: np.ndarray) -> Image.Image:
    if (
        array.ndim == 3
        and array.shape[2] not in _CHANNEL_COUNTS
        and array.shape[0] in _CHANNEL_COUNTS
    ):
        array = np.moveaxis(array, 0, 2)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    has_channels = array.ndim == 3 and array.shape[2] in _CHANNEL_COUNTS
    if array.size == 0 or not (array.ndim == 2 or has_channels):
        raise ValueError(f"shape must be H x W x 3, got {array.shape}")
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        array = np.rint(array * 255.0).astype(np.uint8)
    if array.dtype != np.uint8:
        value_range = f" in [{array.min():g}, {array.max():g}]" if array.dtype.kind == "f" else ""
        raise ValueError(
            f"values must be uint8 or floats in [0, 1], got {array.dtype}{value_range}"
        )
    return Image.fromarray(array)


def _get_white_level(image: Image.Image, values: np.ndarray) -> int:
    """Return the value of white in a greyscale image with 16-bit samples."""
    if image.format == "PPM":  # Pillow has scaled it by the header's maximum
        return _MAX_16_BIT
    tags = getattr(image, "tag_v2", {})
    if tags.get(ExifTags.Base.BitsPerSample) == (12,):
        return _MAX_12_BIT
    declared_level = int(np.max(tags.get(ExifTags.Base.MaxSampleValue, 0)))
    if declared_level >= max(values.max(), 1):
        return declared_level
    # Cameras store 12-bit samples unscaled and untagged. Widened 8-bit ones are multiples of 257.
    return _MAX_12_BIT if values.max() <= _MAX_12_BIT and (values % 257).any() else _MAX_16_BIT


def _get_transposition(image: Image.Image) -> Image.Transpose | None:
    """Unlike `ImageOps.exif_transpose`, this tolerates other tags that are malformed."""
    try:
        return _TRANSPOSITIONS.get(int(image.getexif().get(ExifTags.Base.Orientation, 1)))
    except Exception:  # the EXIF parser raises many exception types
        return None


def validate_size(width: int, height: int) -> None:
    if width * height == 0:
        raise ValueError(f"empty: the size is {width} x {height}")
    if width * height > MAX_PIXELS:
        raise ValueError(f"too large: {width} x {height} exceeds {MAX_PIXELS:,} pixels")


def normalize_image(image: Image.Image) -> Image.Image:
    """Convert to RGB and apply the EXIF orientation. `image` itself is not modified."""
    validate_size(*image.size)
    image.load()  # applies and removes the orientation of a TIFF
    transposition = _get_transposition(image)
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        values = np.asarray(image)  # Pillow's own conversion would clip at 255
        image = _convert_array_to_image(values / _get_white_level(image, values))
    elif image.mode in ("I", "F"):
        image = _convert_array_to_image(np.asarray(image))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, _BACKGROUND_RGBA)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    if transposition is not None:
        image = image.transpose(transposition)
        image.info = {}  # discards the orientation, which is applied now
    return image if image.mode == "RGB" else image.convert("RGB")


def convert_array_to_rgb(array: np.ndarray) -> Image.Image:
    return normalize_image(_convert_array_to_image(array))


def decode_image(file: BinaryIO) -> Image.Image:
    try:
        return normalize_image(Image.open(file, formats=_FORMATS))
    except Image.UnidentifiedImageError as error:
        raise ValueError("not an image in a supported format") from error
    except Exception as error:  # decoders raise many exception types on corrupt files
        raise ValueError(str(error) or type(error).__name__) from error
