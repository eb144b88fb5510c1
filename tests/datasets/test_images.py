import io
import re
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import reidkit as rk
from reidkit.datasets.images import convert_to_rgb, make_thumbnail
from tests.helpers import write_images

RGB = (
    np.random.default_rng(0).integers(2, size=(4, 2, 3), dtype=np.uint8).repeat(16, 0).repeat(16, 1)
    * 204
)
GRAY = RGB[:, :, [0, 0, 0]]


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("RGB", "bmp"),
        ("RGB", "webp"),
        ("RGB", "JPG"),
        ("P", "png"),
        ("RGBA", "png"),
        ("CMYK", "tif"),
        ("CMYK", "jpg"),
    ],
)
def test_color_files_are_decoded_to_rgb(tmp_path, mode, suffix):
    Image.fromarray(RGB).convert(mode).save(
        path := tmp_path / f"x.{suffix}", quality=100, lossless=True, subsampling=0
    )
    assert_allclose(convert_to_rgb(path), RGB.astype(int), atol=3)


@pytest.mark.parametrize("suffix", ["png", "tiff"])
@pytest.mark.parametrize("plane", [GRAY[:, :, 0], GRAY[:, :, 0] * np.uint16(257)])
def test_8_and_16_bit_grayscale_files_are_decoded_to_rgb(tmp_path, plane, suffix):
    Image.fromarray(plane).save(path := tmp_path / f"x.{suffix}")
    assert_array_equal(convert_to_rgb(path), GRAY)


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RGB)).save(path := tmp_path / f"x.{suffix}", exif=exif, lossless=True)
    assert_array_equal(convert_to_rgb(path), RGB)


def test_transparent_pixels_are_composited_onto_gray():
    assert (np.asarray(convert_to_rgb(np.dstack([RGB, 0 * RGB[:, :, 0]]))) == 128).all()


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (RGB / 255, RGB),
        (RGB.transpose(2, 0, 1), RGB),
        (GRAY[:, :, 0], GRAY),
        (GRAY[:, :, :1], GRAY),
    ],
)
def test_array_formats_are_converted_to_rgb(array, expected):
    assert_array_equal(convert_to_rgb(array), expected)
    assert_array_equal(rk.descriptors.elf6([array]), rk.descriptors.elf6(expected[None]))


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (RGB * 1.0, "values must be uint8 or floats in [0, 1], got float64 in [0, 204]"),
        (RGB / 255 - 0.5, "values must be uint8 or floats in [0, 1], got float64 in [-0.5, 0.3]"),
        (RGB * np.nan, "values must be uint8 or floats in [0, 1], got float64 in [nan, nan]"),
        (RGB.astype(np.int64), "values must be uint8 or floats in [0, 1], got int64"),
        (RGB[:, :, :2], "shape must be H x W x 3, got (64, 32, 2)"),
        (RGB[:0], "shape must be H x W x 3, got (0, 32, 3)"),
        (None, "shape must be H x W x 3, got ()"),
    ],
)
def test_invalid_image_arrays_are_reported_with_index_and_reason(array, reason):
    with pytest.raises(rk.BadImagesError) as exc_info:
        rk.descriptors.elf6([RGB, array])
    assert exc_info.value.problems == {"image 1": reason}


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (RGB, "must have shape N x H x W x 3, got (64, 32, 3)"),
        ("x.jpg", "images must be a sequence, got a single str"),
        (Image.fromarray(RGB), "images must be a sequence, got a single Image"),
    ],
)
def test_single_image_outside_a_sequence_raises_value_error(image, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        rk.descriptors.elf6(image)


def test_unreadable_files_are_reported_together_and_can_be_excluded(tmp_path, monkeypatch):
    monkeypatch.setattr("reidkit.datasets.decoding.MAX_PIXELS", 1000)
    write_images(tmp_path, [f"{identity}/{i}.png" for identity in "ab" for i in range(30)])
    (tmp_path / "a/0.png").write_bytes(b"")
    (tmp_path / "b/9.png").write_bytes((tmp_path / "b/9.png").read_bytes()[:45])
    Image.new("RGB", (40, 40)).save(tmp_path / "b/1.png")
    data = rk.load_dataset(tmp_path)
    with pytest.raises(
        rk.BadImagesError, match=r"3 images: .*a/0\.png .*b/1\.png \(too large.*b/9\.png"
    ):
        rk.descriptors.elf6(data.images)
    readable, problems = data.without_bad_images()
    unreadable_paths = [str(tmp_path / name) for name in ("a/0.png", "b/1.png", "b/9.png")]
    assert list(problems) == unreadable_paths
    assert problems[unreadable_paths[0]] == "not an image in a supported format"
    assert problems[unreadable_paths[1]] == "too large: 40 x 40 exceeds 1,000 pixels"
    assert readable.paths.tolist() == [path for path in data.paths if path not in unreadable_paths]
    assert readable.ids.tolist() == ["a"] * 29 + ["b"] * 28


@pytest.mark.parametrize(("suffix", "white"), [("pgm", 65535), ("tif", 4095), ("png", 4095)])
def test_deep_grayscale_is_scaled_by_its_white_level(tmp_path, suffix, white):
    plane = np.rint(GRAY[:, :, 0] / 255 * white).astype(np.uint16)
    Image.fromarray(plane).save(path := tmp_path / f"x.{suffix}")
    assert_array_equal(convert_to_rgb(path), GRAY)


def test_packed_12_bit_tiff_is_scaled(tmp_path):
    tags = {256: 2, 257: 1, 258: 12, 259: 1, 262: 1, 273: 8, 278: 1, 279: 3}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    header = b"II*\0" + struct.pack("<I", 12) + bytes.fromhex("fff80800")  # 4095 and 2056
    (path := tmp_path / "x.tif").write_bytes(header + struct.pack("<H", 8) + entries + bytes(4))
    assert np.asarray(convert_to_rgb(path))[0, :, 0].tolist() == [255, 128]


def test_exif_orientation_is_applied_beside_a_mistyped_tag(tmp_path):
    entries = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    Image.fromarray(np.rot90(RGB)).save(
        path := tmp_path / "x.jpg", exif=exif, quality=100, subsampling=0
    )
    assert_allclose(convert_to_rgb(convert_to_rgb(path)), RGB.astype(int), atol=3)


def test_empty_crop_is_a_bad_image_and_a_thin_one_has_a_thumbnail():
    with pytest.raises(rk.BadImagesError, match="empty: the size is 0 x 90"):
        rk.descriptors.elf6([Image.new("RGB", (0, 90))])
    assert Image.open(io.BytesIO(make_thumbnail(np.zeros((300, 1, 3), np.uint8)))).size == (1, 128)


@pytest.mark.parametrize(("frame", "channel_order"), [(RGB, "RGB"), (RGB[:, :, ::-1], "BGR")])
def test_crop_boxes_clips_rounds_and_returns_rgb_copies(frame, channel_order):
    boxes = [[2.2, 9.8, 20, 40], [-5, 50, 99, 99], [31.8, 0, 40, 9]]
    crops = rk.crop_boxes(frame, boxes, channel_order=channel_order)
    for crop, expected in zip(crops, [RGB[10:40, 2:20], RGB[50:], RGB[:9, 31:]], strict=True):
        assert_array_equal(crop, expected)
        assert not np.shares_memory(crop, frame)
    assert rk.crop_boxes(frame, np.empty((0, 4)), channel_order=channel_order) == []


@pytest.mark.parametrize(
    ("boxes", "channel_order", "message"),
    [
        ([[0, 0, 9, 9]], "bgra", "channel_order must be"),
        ([0, 0, 9, 9], "RGB", "must have shape"),
        ([[0, 0, 9, np.nan]], "RGB", "contains NaN"),
        ([[0.1, 0.2, 0.5, 0.9]], "RGB", "must be in pixels"),
        ([[0, 0, 9, 9], [40, 0, 50, 9]], "RGB", r"boxes_xyxy\[1\] .* inside the 32 x 64 frame"),
    ],
)
def test_invalid_boxes_raise_value_error(boxes, channel_order, message):
    with pytest.raises(ValueError, match=message):
        rk.crop_boxes(RGB, boxes, channel_order=channel_order)
