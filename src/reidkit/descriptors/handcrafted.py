"""GOG, LOMO and ELF6. Numba is loaded when the first descriptor is computed."""

from typing import Any

import numpy as np

from reidkit.descriptors.base import Descriptor, validate_size
from reidkit.descriptors.columns import (
    BANDS,
    FeatureLayout,
    count_lomo_levels,
    make_elf6_layout,
    make_gog_layout,
    make_lomo_layout,
)

DEFAULT_SIZE = (128, 48)
_MIN_SIDE = 12


class _HandcraftedDescriptor(Descriptor):
    def __init__(
        self,
        *,
        size: tuple[int, int] = DEFAULT_SIZE,
        normalize: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.size = size
        self.normalize = normalize
        self.n_jobs = n_jobs


class GOG(_HandcraftedDescriptor):
    """Gaussian of Gaussians (Matsukawa et al., 2016): 27,622 values in four blocks.

    Parameters
    ----------
    size : tuple of (int, int), default=(128, 48)
        The (height, width) to which images are resized, each from 12 to 1024.
        The height must be a multiple of 16, and the width must be even.
    normalize : bool, default=True
        Whether `transform` subtracts the training mean and scales each block to unit L2 norm.
    n_jobs : int, default=None
        The number of threads. None uses all available cores; negative values count back from that.

    Attributes
    ----------
    mean_ : ndarray of shape (27622,)
        The mean raw descriptor of the training images.

    Examples
    --------
    >>> import reidkit as rk
    >>> rk.GOG().fit_transform(rk.make_pedestrians(3).images).shape
    (6, 27622)
    """

    def get_layout(self) -> FeatureLayout:
        height, width = validate_size(self.size, _MIN_SIDE)
        if height % (2 * BANDS) or width % 2:
            raise ValueError(
                "size must have a height that is a multiple of 16 and an even width for GOG, "
                f"got {(height, width)}"
            )
        return make_gog_layout()

    def _compute_descriptors(self, pixels: np.ndarray, out: np.ndarray) -> None:
        from reidkit.descriptors._numba.gog import compute_gog

        compute_gog(pixels, out)


class LOMO(_HandcraftedDescriptor):
    """Local Maximal Occurrence (Liao et al., 2015): 26,960 values at 128 x 48, as one block.

    Parameters
    ----------
    retinex : bool, default=True
        Whether to normalize the illumination before the color histograms are computed, with a
        close approximation of the authors' unpublished Retinex routine.
    size : tuple of (int, int), default=(128, 48)
        The (height, width) to which images are resized, each from 12 to 1024.
    normalize : bool, default=True
        Whether `transform` subtracts the training mean and scales each block to unit L2 norm.
    n_jobs : int, default=None
        The number of threads. None uses all available cores; negative values count back from that.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean raw descriptor of the training images.
    """

    fusion_weight = 0.5

    def __init__(
        self,
        *,
        retinex: bool = True,
        size: tuple[int, int] = DEFAULT_SIZE,
        normalize: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(size=size, normalize=normalize, n_jobs=n_jobs)
        self.retinex = retinex

    def get_layout(self) -> FeatureLayout:
        return make_lomo_layout(*validate_size(self.size, _MIN_SIDE))

    def _compute_descriptors(self, pixels: np.ndarray, out: np.ndarray) -> None:
        from reidkit.descriptors._numba.lomo import compute_lomo
        from reidkit.descriptors._numba.retinex import apply_retinex

        color_images = apply_retinex(pixels) if self.retinex else pixels
        compute_lomo(pixels, color_images, count_lomo_levels(*self.size), out)


class ELF6(_HandcraftedDescriptor):
    """Color and texture histograms in six stripes: 2,784 values, as one block.

    This is a reconstruction, since the original's bins are not published.

    Parameters
    ----------
    centre : bool, default=False
        Whether to use only the central half of the width, which has little background, and to
        take the square roots of the histograms.
    size : tuple of (int, int), default=(128, 48)
        The (height, width) to which images are resized, each from 12 to 1024.
    normalize : bool, default=True
        Whether `transform` subtracts the training mean and scales each block to unit L2 norm.
    n_jobs : int, default=None
        The number of threads. None uses all available cores; negative values count back from that.

    Attributes
    ----------
    mean_ : ndarray of shape (2784,)
        The mean raw descriptor of the training images.
    """

    fusion_weight = 0.3

    def __init__(
        self,
        *,
        centre: bool = False,
        size: tuple[int, int] = DEFAULT_SIZE,
        normalize: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(size=size, normalize=normalize, n_jobs=n_jobs)
        self.centre = centre

    def get_layout(self) -> FeatureLayout:
        validate_size(self.size, _MIN_SIDE)
        return make_elf6_layout()

    def _compute_descriptors(self, pixels: np.ndarray, out: np.ndarray) -> None:
        from reidkit.descriptors._numba.elf6 import compute_elf6

        margin = pixels.shape[2] // 4 if self.centre else 0
        compute_elf6(np.ascontiguousarray(pixels[:, :, margin : pixels.shape[2] - margin]), out)
        if self.centre:
            np.sqrt(out, out=out)


def gog(
    images: Any, *, size: tuple[int, int] = DEFAULT_SIZE, n_jobs: int | None = None
) -> np.ndarray:
    """Compute raw GOG descriptors.

    Parameters
    ----------
    images : ndarray of shape (n_images, height, width, 3) or sequence
        RGB uint8 images, or a sequence of arrays, PIL images or paths.
    size : tuple of (int, int), default=(128, 48)
        The (height, width) to which images are resized, each from 12 to 1024.
        The height must be a multiple of 16, and the width must be even.
    n_jobs : int, default=None
        The number of threads. None uses all available cores; negative values count back from that.

    Returns
    -------
    descriptors : ndarray of shape (n_images, 27622)
        The float32 descriptors, not normalized.
    """
    return GOG(size=size, n_jobs=n_jobs).extract(images)


def lomo(
    images: Any,
    retinex: bool = True,
    *,
    size: tuple[int, int] = DEFAULT_SIZE,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Compute raw LOMO descriptors.

    Parameters
    ----------
    images : ndarray of shape (n_images, height, width, 3) or sequence
        RGB uint8 images, or a sequence of arrays, PIL images or paths.
    retinex : bool, default=True
        Whether to normalize the illumination before the color histograms are computed, with a
        close approximation of the authors' unpublished Retinex routine.
    size : tuple of (int, int), default=(128, 48)
        The (height, width) to which images are resized, each from 12 to 1024.
    n_jobs : int, default=None
        The number of threads. None uses all available cores; negative values count back from that.

    Returns
    -------
    descriptors : ndarray of shape (n_images, n_features)
        The float32 descriptors, not normalized. `n_features` is 26,960 at the default size.
    """
    return LOMO(retinex=retinex, size=size, n_jobs=n_jobs).extract(images)


def elf6(
    images: Any, *, size: tuple[int, int] = DEFAULT_SIZE, n_jobs: int | None = None
) -> np.ndarray:
    """Compute raw ELF6 descriptors.

    Parameters
    ----------
    images : ndarray of shape (n_images, height, width, 3) or sequence
        RGB uint8 images, or a sequence of arrays, PIL images or paths.
    size : tuple of (int, int), default=(128, 48)
        The (height, width) to which images are resized, each from 12 to 1024.
    n_jobs : int, default=None
        The number of threads. None uses all available cores; negative values count back from that.

    Returns
    -------
    descriptors : ndarray of shape (n_images, 2784)
        The float32 descriptors, not normalized.
    """
    return ELF6(size=size, n_jobs=n_jobs).extract(images)
