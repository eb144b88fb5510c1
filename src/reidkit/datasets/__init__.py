"""Data sets: layouts, manifests, image decoding, splits and synthetic data."""

from reidkit.datasets.boxes import crop_boxes
from reidkit.datasets.dataset import Dataset
from reidkit.datasets.images import BadImagesError
from reidkit.datasets.loading import load_dataset
from reidkit.datasets.splits import Split, make_splits
from reidkit.datasets.synthetic import make_pedestrians

__all__ = [
    "BadImagesError",
    "Dataset",
    "Split",
    "crop_boxes",
    "load_dataset",
    "make_pedestrians",
    "make_splits",
]
