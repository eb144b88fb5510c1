"""The column layouts of descriptors, which normalization and fusion depend on."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

BANDS = 8  # horizontal bands of GOG; a strip consists of two adjacent bands
STRIPS = BANDS - 1
GOG_COLOR_CHANNELS = (3, 3, 3, 2)  # of GOG's RGB, Lab, HSV and nRnG

LOMO_COLOR_CODES = 512
LOMO_TEXTURE_CODES = 81
LOMO_RADII = (3, 5)

ELF_STRIPES = 6
ELF_CHANNELS = 29
ELF_BINS = 16


@dataclass(frozen=True)
class FeatureLayout:
    """The structure of a descriptor's columns.

    Attributes
    ----------
    blocks : list of slice
        Column ranges that are normalized independently.
    vertical_positions : ndarray of shape (n_features,)
        The centre of the image region of each column, from 0 (top) to 1 (bottom), or NaN.
    mirror : ndarray of shape (n_features,)
        The index of the column that has each column's value for the mirrored image.
    embeddings : list of slice, default=[]
        Column ranges that contain a ready-made embedding. They are in no block, so normalization
        scales them without centring them.
    """

    blocks: list[slice]
    vertical_positions: np.ndarray
    mirror: np.ndarray
    embeddings: list[slice] = field(default_factory=list)

    @property
    def n_features(self) -> int:
        return len(self.vertical_positions)

    @classmethod
    def from_positions(cls, vertical_positions: np.ndarray) -> "FeatureLayout":
        """Return a layout of one block whose mirror permutation is the identity."""
        n_features = len(vertical_positions)
        return cls([slice(0, n_features)], vertical_positions, np.arange(n_features))

    @classmethod
    def join(cls, parts: list["FeatureLayout"]) -> "FeatureLayout":
        """Return the layout of the horizontal concatenation of `parts`."""
        starts = np.cumsum([0] + [part.n_features for part in parts])[:-1].tolist()
        offset_parts = list(zip(parts, starts, strict=True))
        return cls(
            [shift_slice(block, offset) for part, offset in offset_parts for block in part.blocks],
            np.concatenate([part.vertical_positions for part in parts]),
            np.concatenate([offset + part.mirror for part, offset in offset_parts]),
            [
                shift_slice(span, offset)
                for part, offset in offset_parts
                for span in part.embeddings
            ],
        )


def shift_slice(columns: slice, offset: int) -> slice:
    return slice(columns.start + offset, columns.stop + offset)


def _compute_flattened_permutation(variables: np.ndarray) -> np.ndarray:
    """Return the permutation of a flattened Gaussian that permuting its `variables` causes."""
    order = np.append(variables, len(variables))
    upper = np.triu_indices(len(order))
    entry_indices = np.zeros((len(order), len(order)), int)
    entry_indices[upper] = entry_indices.T[upper] = np.arange(len(upper[0]))
    return entry_indices[np.ix_(order, order)][upper]


@lru_cache
def make_gog_layout() -> FeatureLayout:
    color_space_layouts = []
    for channels in GOG_COLOR_CHANNELS:
        pixel_permutation = np.array(
            [0, 1, 4, 3, 2, *range(5, 5 + channels)]
        )  # left and right gradients swap
        entries = _compute_flattened_permutation(_compute_flattened_permutation(pixel_permutation))
        mirror = (STRIPS * entries[:, None] + np.arange(STRIPS)).ravel()
        vertical_positions = np.tile(np.arange(1, BANDS) / BANDS, len(entries))
        color_space_layouts.append(
            FeatureLayout([slice(0, len(mirror))], vertical_positions, mirror)
        )
    return FeatureLayout.join(color_space_layouts)


@lru_cache
def count_lomo_levels(height: int, width: int) -> tuple[int, int, int]:
    """Return the number of pyramid levels of the color block and of each texture block."""
    sizes = [(height >> level, width >> level) for level in range(3)]
    level_count = sum(min(size) >= 10 for size in sizes)
    return level_count, level_count, sum(h >= 10 and w >= 11 for h, w in sizes)


@lru_cache
def make_lomo_layout(height: int, width: int) -> FeatureLayout:
    digits = np.arange(LOMO_TEXTURE_CODES).reshape(3, 3, 3, 3)
    texture_permutation = digits.swapaxes(1, 3).ravel()  # the left and right neighbors swap
    strips = []
    for codes, levels in zip(
        [np.arange(LOMO_COLOR_CODES), texture_permutation, texture_permutation],
        count_lomo_levels(height, width),
        strict=True,
    ):
        for level_height in (height >> level for level in range(levels)):
            centres = np.arange(1, level_height // 5) * 5 / level_height
            strips += [FeatureLayout([], np.full(len(codes), centre), codes) for centre in centres]
    joined = FeatureLayout.join(strips)
    return FeatureLayout([slice(0, joined.n_features)], joined.vertical_positions, joined.mirror)


def make_stripe_layout(stripe_count: int, channel_count: int) -> FeatureLayout:
    """Return the layout of one block of equally spaced stripes, in stripe-major order."""
    centres = (np.arange(stripe_count) + 0.5) / stripe_count
    return FeatureLayout.from_positions(centres.repeat(channel_count))


def make_elf6_layout() -> FeatureLayout:
    return make_stripe_layout(ELF_STRIPES, ELF_CHANNELS * ELF_BINS)
