"""The model file format: every stored type, with its tag and fields.

Tags and field names belong to the format and never change. When a Python class, parameter or
attribute is renamed, only `StoredType.cls` or `StoredType.renamed` follows it.
"""

from dataclasses import dataclass, field

from sklearn.pipeline import Pipeline

from reidkit.descriptors import ELF6, GOG, LOMO, Backbone, Embeddings, Network
from reidkit.descriptors.backbone.checkpoint import Checkpoint, InputNormalization
from reidkit.descriptors.network.files import NetworkFiles, NetworkSource
from reidkit.learners import baselines, embedders
from reidkit.learners.cameras import CameraCentring
from reidkit.learners.fusion.estimator import FusedKFDA
from reidkit.learners.fusion.whitening import WhiteningEmbedder
from reidkit.learners.kernel.embedder import (
    FeatureTransform,
    FisherProjection,
    KernelBasis,
    KernelEmbedder,
    KernelTerm,
)
from reidkit.learners.kernel.kfda import KFDA
from reidkit.learners.kernel.mfml import MFML
from reidkit.learners.nlml import NLML, networks
from reidkit.learners.selection.calibration import Calibration
from reidkit.models.reidentifier import ReIdentifier
from reidkit.ranking import metrics


@dataclass(frozen=True)
class StoredType:
    """How instances of `cls` are stored. All field names are the stored ones.

    Attributes
    ----------
    parameters : the constructor's arguments.
    fitted : the attributes that `fit` always sets.
    optional : the attributes that `fit` sets for some inputs.
    templates : the parameters that hold estimators to be cloned, which need not be fitted.
    fingerprinted : the fields that determine embeddings; None for all of them.
    renamed : the Python name of each field whose stored name differs from it.
    """

    tag: str
    cls: type
    parameters: tuple[str, ...] = ()
    fitted: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    templates: tuple[str, ...] = ()
    fingerprinted: tuple[str, ...] | None = None
    renamed: dict[str, str] = field(default_factory=dict)

    def get_python_name(self, stored_name: str) -> str:
        return self.renamed.get(stored_name, stored_name)


def _define_descriptor(tag: str, cls: type, parameters: tuple[str, ...]) -> StoredType:
    parameters += ("normalize",)
    return StoredType(
        tag, cls, (*parameters, "n_jobs"), ("mean_",), fingerprinted=(*parameters, "mean_")
    )


def _define_learner(
    tag: str,
    cls: type,
    parameters: tuple[str, ...] = (),
    fitted: tuple[str, ...] = (),
    renamed: dict[str, str] | None = None,
) -> StoredType:
    return StoredType(
        tag,
        cls,
        (*parameters, "n_jobs"),
        ("embedder_", "metric_", "n_components_", "n_features_in_", *fitted),
        optional=("feature_names_in_",),
        fingerprinted=("embedder_", "metric_"),
        renamed=renamed or {},
    )


_MODELS = [
    StoredType(
        "ReIdentifier",
        ReIdentifier,
        ("features", "learner", "n_components", "calibrate", "random_state", "n_jobs"),
        ("descriptors_", "learner_", "metric_", "calibration_"),
        templates=("features", "learner"),
        fingerprinted=("descriptors_", "learner_"),
    ),
    StoredType(
        "Pipeline",
        Pipeline,
        ("steps", "transform_input", "memory", "verbose"),
        fingerprinted=("steps",),
    ),
    StoredType(
        "Calibration",
        Calibration,
        ("rank1", "gallery_size", "slope", "intercept", "probits", "quantiles", "camera_names"),
    ),
]

_DESCRIPTORS = [
    _define_descriptor("GOG", GOG, ("size",)),
    _define_descriptor("LOMO", LOMO, ("retinex", "size")),
    _define_descriptor("ELF6", ELF6, ("centre", "size")),
    _define_descriptor("Embeddings", Embeddings, ("path",)),
    StoredType(
        "Backbone",
        Backbone,
        ("name", "size", "stripes", "mirror", "normalize", "n_jobs"),
        ("mean_", "checkpoint"),
        fingerprinted=("name", "size", "stripes", "mirror", "normalize", "mean_", "checkpoint"),
        renamed={"checkpoint": "_checkpoint"},
    ),
    StoredType(
        "Checkpoint",
        Checkpoint,
        ("name", "revision", "weights_digest", "normalization"),
        fingerprinted=("weights_digest", "normalization"),
    ),
    StoredType("InputNormalization", InputNormalization, ("channel_order", "mean", "std")),
    StoredType(
        "Network",
        Network,
        ("model", "size", "channel_order", "mean", "std", "feature_maps", "normalize", "n_jobs"),
        ("mean_", "source"),
        fingerprinted=(
            *("size", "channel_order", "mean", "std", "feature_maps", "normalize"),
            *("mean_", "source"),
        ),
        renamed={"source": "_source"},
    ),
    StoredType(
        "NetworkSource", NetworkSource, ("name", "files", "map_names"), fingerprinted=("files",)
    ),
    StoredType(
        "NetworkFiles", NetworkFiles, ("topology", "weights", "digest"), fingerprinted=("digest",)
    ),
]

_LEARNERS = [
    _define_learner(
        "KFDA",
        KFDA,
        (
            *("kernel", "width", "reg", "ridge", "n_components", "cosine", "n_landmarks"),
            "random_state",
        ),
        ("width_", "reg_", "ridge_", "cosine_", "shortcut_", "n_landmarks_"),
        {"shortcut_": "passthrough_weight_"},
    ),
    _define_learner(
        "MFML",
        MFML,
        ("combine", "blocks", "reg", "n_components", "n_landmarks", "random_state"),
        ("widths_", "cv_scores_", "weights_", "n_kernels_", "tau_", "n_landmarks_"),
    ),
    _define_learner(
        "FusedKFDA",
        FusedKFDA,
        (
            "blocks",
            "block_weights",
            "parts",
            "mirror",
            *("embeddings", "n_components", "calibrate", "n_landmarks", "random_state"),
        ),
        ("recipe_", "calibration_", "n_landmarks_"),
        {"recipe_": "best_params_"},
    ),
    _define_learner(
        "NLML",
        NLML,
        (
            *("n_regions", "beta", "layers", "activation", "n_pca", "threshold", "margin"),
            *("sharpness", "weight_decay", "negative_weight", "learning_rate", "momentum"),
            *("pretrain_steps", "max_iter", "tol", "early_stopping", "random_state"),
        ),
        ("loss_curve_", "validation_curve_", "n_iter_", "n_steps_"),
    ),
    _define_learner("Euclidean", baselines.Euclidean),
    _define_learner("Cosine", baselines.Cosine, ("embeddings",)),
    _define_learner("Manhattan", baselines.Manhattan),
    _define_learner("XQDA", baselines.XQDA, ("reg", "n_components"), ("n_dimensions_",)),
    _define_learner("KNFST", baselines.KNFST, ("width",)),
    _define_learner(
        "Mahalanobis", baselines.Mahalanobis, ("n_pca", "reg", "random_state"), ("n_pca_", "reg_")
    ),
    _define_learner(
        "KISSME", baselines.KISSME, ("n_pca", "reg", "random_state"), ("n_pca_", "reg_")
    ),
    _define_learner(
        "LFDA",
        baselines.LFDA,
        ("n_pca", "n_neighbors", "reg", "n_components", "random_state"),
        ("n_pca_", "n_neighbors_", "reg_"),
    ),
    _define_learner(
        "KLFDA",
        baselines.KLFDA,
        ("width", "n_neighbors", "reg", "n_components", "random_state"),
        ("width_", "n_neighbors_", "reg_"),
    ),
    _define_learner(
        "MFA",
        baselines.MFA,
        ("width", "n_neighbors", "reg", "n_components", "n_rivals", "random_state"),
        ("width_", "n_neighbors_", "reg_", "n_rivals_"),
        {"n_rivals": "n_penalty_neighbors", "n_rivals_": "n_penalty_neighbors_"},
    ),
    _define_learner(
        "LMNN",
        baselines.LMNN,
        ("n_pca", "n_neighbors", "n_steps", "random_state"),
        ("n_pca_", "n_neighbors_", "n_steps_"),
    ),
    _define_learner(
        "ITML",
        baselines.ITML,
        ("n_pca", "gamma", "max_sweeps", "random_state"),
        ("n_pca_", "gamma_"),
    ),
]

_EMBEDDERS = [
    StoredType("Identity", embedders.Identity),
    StoredType("ColumnSelector", embedders.ColumnSelector, ("columns",)),
    StoredType("RowNormalizer", embedders.RowNormalizer),
    StoredType("ChainedEmbedder", embedders.ChainedEmbedder, ("steps",)),
    StoredType("ConcatenatedEmbedder", embedders.ConcatenatedEmbedder, ("branches", "scales")),
    StoredType("CameraCentring", CameraCentring, ("camera_names", "offsets")),
    StoredType("WhiteningEmbedder", WhiteningEmbedder, ("mean", "axes", "gains")),
    StoredType("LinearEmbedder", embedders.LinearEmbedder, ("mean", "projection")),
    StoredType(
        "KernelEmbedder",
        KernelEmbedder,
        ("support", "heads", "row_map", "shortcut"),
        renamed={
            "support": "basis",
            "heads": "projections",
            "row_map": "feature_transform",
            "shortcut": "passthrough_weight",
        },
    ),
    StoredType(
        "Support",
        KernelBasis,
        ("kind", "rows", "cells"),
        renamed={"kind": "kernel_name", "rows": "vectors", "cells": "feature_blocks"},
    ),
    StoredType(
        "Head",
        FisherProjection,
        ("terms", "coefficients", "offset", "cosine", "scale"),
        renamed={"terms": "term_groups", "cosine": "norm_exponent"},
    ),
    StoredType("Kernel", KernelTerm, ("gamma", "cell", "weight"), renamed={"cell": "block_index"}),
    StoredType(
        "RowMap",
        FeatureTransform,
        ("first", "second", "scales"),
        renamed={"first": "column_indices", "second": "mirror_indices"},
    ),
    StoredType(
        "NetworkEmbedder",
        networks.GatedMLPEmbedder,
        ("input_map", "regions", "layers"),
        renamed={"input_map": "input_transform"},
    ),
    StoredType(
        "InputMap",
        networks.InputTransform,
        ("components", "unit_length", "length"),
        renamed={"unit_length": "normalize", "length": "norm"},
    ),
    StoredType("Regions", networks.Regions, ("centres", "variance")),
    StoredType("Layer", networks.Layer, ("weights", "biases", "activation")),
]

_METRICS = [
    StoredType("EuclideanMetric", metrics.EuclideanMetric),
    StoredType("ManhattanMetric", metrics.ManhattanMetric),
    StoredType(
        "IndefiniteMetric",
        metrics.IndefiniteMetric,
        ("positive",),
        renamed={"positive": "positive_dimension_count"},
    ),
    StoredType(
        "GatedMetric", metrics.GatedMetric, ("regions", "beta"), renamed={"regions": "region_count"}
    ),
]

STORED_TYPES = [*_MODELS, *_DESCRIPTORS, *_LEARNERS, *_EMBEDDERS, *_METRICS]
TYPES_BY_TAG = {stored_type.tag: stored_type for stored_type in STORED_TYPES}
TYPES_BY_CLASS = {stored_type.cls: stored_type for stored_type in STORED_TYPES}
