"""Fitting a fused model without identities, by alternating between linking tracks and fitting.

Hyperparameters keep their defaults: validation on inferred links would favor whichever model
inferred them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reidkit._utils.chunking import make_batch_slices
from reidkit._utils.labels import encode_labels
from reidkit._utils.pairwise import normalize_rows
from reidkit._utils.progress import iter_with_progress
from reidkit.datasets.tracks import encode_tracks
from reidkit.learners.cameras import can_centre_cameras
from reidkit.learners.embedders import ChainedEmbedder, Embedder
from reidkit.learners.fusion.links import merge_tracks, select_links
from reidkit.learners.fusion.params import FusionLayout, FusionParams
from reidkit.learners.fusion.training import FusionTrainer
from reidkit.learners.kernel.training_set import TrainingSet
from reidkit.learners.labels import TrainingLabels
from reidkit.learners.matcher import EMBED_BATCH_SIZE
from reidkit.ranking.aggregation import average_rows
from reidkit.ranking.linking.identities import assign_identities
from reidkit.ranking.linking.tracks import TrackSet
from reidkit.ranking.metrics import EuclideanMetric

_MAX_ROUNDS = 4
_MIN_LINK_GROWTH = 1.02  # from one round to the next, or the rounds end
_ROUND_LANDMARKS = 512  # of the intermediate models, which only serve to find links
_MAX_COMPONENTS = 128  # of each Fisher projection; the trailing ones would fit the false links


class UnsupervisedFit(NamedTuple):
    embedder: Embedder
    params: FusionParams
    link_count: int
    identity_count: int  # of those in more than one camera


class _Tracks(NamedTuple):
    sample_tracks: np.ndarray  # the track of each sample
    cameras: np.ndarray  # the camera code of each track
    ids: np.ndarray  # the given identity of each track, or -1


def fit_without_identities(
    trainer: FusionTrainer, data: TrainingSet, defaults: FusionParams, rng: np.random.RandomState
) -> UnsupervisedFit:
    """Fit on the tracks and cameras of `data`, and on any identities that it has."""
    defaults = _adapt_defaults(defaults, trainer.layout, data.labels)
    reduced, labels = trainer.reduce_input(data, defaults), data.labels
    tracks = _summarize_tracks(labels)

    def fit_groups(groups: np.ndarray, n_landmarks: int | None) -> tuple[Embedder, FusionParams]:
        """Unlinked tracks only whiten: as classes, they would teach it to tell cameras apart."""
        is_linked, ids = _count_cameras(groups, tracks) > 1, groups[tracks.sample_tracks]
        linked_count = int(is_linked.sum())
        weight = trainer.layout.get_fisher_weight(linked_count) if linked_count > 1 else 0.0
        params = replace(defaults, fisher_weight=weight)
        embedder = replace(trainer, n_landmarks=n_landmarks).fit_branches(
            reduced,
            TrainingLabels(ids, labels.camera_names),
            params,
            None,
            rng,
            np.flatnonzero(is_linked[ids]),
        )
        return embedder, params

    groups, link_count = merge_tracks(np.empty((0, 2), int), tracks.cameras, tracks.ids)
    for _ in iter_with_progress(range(_MAX_ROUNDS), "Linking tracks"):
        embedder, _ = fit_groups(groups, _ROUND_LANDMARKS)
        centroids = _compute_centroids(
            embedder, reduced.features, labels, tracks, defaults.normalize_embedding
        )
        previous_count = link_count
        groups, link_count = _link_tracks(centroids, tracks)
        if link_count <= _MIN_LINK_GROWTH * previous_count:
            break
    embedder, params = fit_groups(groups, trainer.n_landmarks)
    identity_count = int((_count_cameras(groups, tracks) > 1).sum())
    return UnsupervisedFit(
        ChainedEmbedder([reduced.embedder, embedder]), params, link_count, identity_count
    )


def _link_tracks(centroids: np.ndarray, tracks: _Tracks) -> tuple[np.ndarray, int]:
    """Return the group of each track, and the number of links between cameras.

    Fragments of one identity in a camera are joined first. Left apart, they would pass for the
    impostor pairs that links are tested against, and no link would be significant.
    """
    no_times = np.full(len(centroids), np.nan)
    clusters = assign_identities(
        TrackSet(centroids, tracks.cameras, no_times, no_times), EuclideanMetric()
    )
    views = encode_tracks(np.where(tracks.ids >= 0, -1 - tracks.ids, clusters), tracks.cameras)
    first_tracks = np.unique(views, return_index=True)[1]
    cameras, ids = tracks.cameras[first_tracks], tracks.ids[first_tracks]
    groups, link_count = merge_tracks(
        select_links(normalize_rows(average_rows(centroids, views).astype(np.float32)), cameras),
        cameras,
        ids,
    )
    return groups[views], link_count


def _count_cameras(groups: np.ndarray, tracks: _Tracks) -> np.ndarray:
    return np.bincount(np.unique(np.column_stack([groups, tracks.cameras]), axis=0)[:, 0])


def _adapt_defaults(
    params: FusionParams, layout: FusionLayout, labels: TrainingLabels
) -> FusionParams:
    preprocessing = replace(
        params.kernel.preprocessing, centre_cameras=can_centre_cameras(labels.camera_names)
    )
    kernel = replace(params.kernel, max_components=_MAX_COMPONENTS, preprocessing=preprocessing)
    # Both branches have a weight here, so that the input stage serves any number of links.
    normalize = layout.normalizes_by_default or not layout.embeddings
    return replace(params, kernel=kernel, fisher_weight=0.5, normalize_embedding=normalize)


def _summarize_tracks(labels: TrainingLabels) -> _Tracks:
    """A sample without a track is one of its own; labelled ones are grouped by identity."""
    given_ids = np.where(labels.is_labelled, labels.ids, -1)
    cameras = np.zeros(len(labels), int)
    if labels.camera_names is not None:
        cameras = np.unique(labels.camera_names, return_inverse=True)[1]
    tracks = np.arange(len(labels)) if labels.tracks is None else labels.tracks
    track_ids = np.full(tracks.max() + 1, -1)
    np.maximum.at(track_ids, tracks, given_ids)  # one labelled frame labels its whole track
    ids = np.where(labels.is_labelled, given_ids, track_ids[tracks])
    tracks = encode_tracks(np.where(ids >= 0, -1 - ids, tracks), cameras)
    first_samples = np.unique(tracks, return_index=True)[1]
    return _Tracks(tracks, encode_labels(cameras[first_samples]), ids[first_samples])


def _compute_centroids(
    embedder: Embedder,
    features: np.ndarray,
    labels: TrainingLabels,
    tracks: _Tracks,
    normalize: bool,
) -> np.ndarray:
    batches = make_batch_slices(len(features), EMBED_BATCH_SIZE)
    embeddings = np.vstack(
        [embedder(features[rows], labels.get_camera_names(rows)) for rows in batches]
    )
    centroids = average_rows(embeddings, tracks.sample_tracks).astype(np.float32)
    return normalize_rows(centroids) if normalize else centroids
