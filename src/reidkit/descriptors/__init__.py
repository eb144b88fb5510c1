"""Descriptors: transformers from images to feature vectors."""

from reidkit.descriptors.backbone.estimator import Backbone
from reidkit.descriptors.embeddings import Embeddings
from reidkit.descriptors.feature_sets import extract_features
from reidkit.descriptors.handcrafted import ELF6, GOG, LOMO, elf6, gog, lomo
from reidkit.descriptors.network.estimator import Network

__all__ = [
    "ELF6",
    "GOG",
    "LOMO",
    "Backbone",
    "Embeddings",
    "Network",
    "elf6",
    "extract_features",
    "gog",
    "lomo",
]
