"""Removal of each camera's offset from features."""

from dataclasses import dataclass

import numpy as np

from reidkit._utils.labels import normalize_label

MAX_CAMERAS = 256  # each stores one value per feature
_PRIOR_SAMPLES = 50  # the strength of the prior that a camera's offset is zero


def can_centre_cameras(cameras: np.ndarray | None) -> bool:
    return cameras is not None and len(np.unique(cameras)) <= MAX_CAMERAS


def make_offset_matrix(cameras: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the camera names, and the matrix from samples to the cameras' shrunken offsets."""
    names = np.setdiff1d(cameras.astype(str), [""])
    membership = (names[:, None] == cameras.astype(str)).astype(np.float32)
    counts = membership.sum(axis=1, keepdims=True)
    return names, (membership - counts / len(cameras)) / (counts + _PRIOR_SAMPLES)


@dataclass(frozen=True, eq=False)
class CameraCentring:
    """Subtracts the offset of each sample's camera. Other cameras have no offset."""

    camera_names: list[str]
    offsets: np.ndarray  # (n_cameras, n_features)

    @classmethod
    def estimate(cls, X: np.ndarray, cameras: np.ndarray | None) -> "CameraCentring":
        if cameras is None:
            return cls([], X[:0].copy())
        names, offset_matrix = make_offset_matrix(cameras)
        return cls(names.tolist(), offset_matrix @ X)

    def __call__(self, X: np.ndarray, cameras: np.ndarray | None = None) -> np.ndarray:
        if cameras is None or not self.camera_names:
            return X
        centred, names = X.copy(), cameras.astype(str)
        for name, offset in zip(self.camera_names, self.offsets, strict=True):
            centred[names == normalize_label(name)] -= offset  # format 1 did not normalize names
        return centred
