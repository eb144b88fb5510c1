"""The linking study of docs/results.md: python -m benchmarks.linking_accuracy DATA...

DATA is Market-1501, VIPeR or GRID, or a file of its features from `reidkit extract`.
"""

import argparse
import re
from dataclasses import replace

import numpy as np

import reidkit as rk
from benchmarks.accuracy import print_row
from reidkit.datasets.tracks import select_track_samples
from reidkit.descriptors.names import make_descriptors
from reidkit.ranking.linking.scores import compute_pairwise_scores

MAX_FRAME_GAP = 500
CROSS_CAMERA_FRACTIONS = {"All": 1, "A third": 1 / 3, "None": 0}


def load_embeddings(path, features):
    """Return the test images, with the network's embeddings as their features."""
    data = rk.load_dataset(path)
    if data.layout == "Market-1501":  # its distractors are false detections, and not people
        data = data[(data.roles != "train") & ~data.distractors]
    if data.features is None:
        return replace(data, features=rk.load_pretrained(features).transform(data.images))
    (network,) = make_descriptors(data.descriptors)
    return replace(data, features=data.features[:, network.get_layout().embeddings[0]].copy())


def iter_track_definitions(data):
    """Yield (name, the data with tracks). No timestamps are given to the linker."""
    yield "One a person and camera", replace(data, tracks=data.ids)
    if data.layout == "Market-1501":
        fields = [re.findall(r"_c\ds(\d+)_(\d+)_", path)[-1] for path in data.paths]
        sequences, frames = np.array(fields, int).T
        keys = [data.ids, data.cameras.astype(int), sequences]
        groups = np.unique(keys, axis=1, return_inverse=True)[1]
        order = np.lexsort((frames, groups))
        is_start = (np.diff(groups[order]) > 0) | (np.diff(frames[order]) > MAX_FRAME_GAP)
        yield "Split at gaps", replace(data[order], tracks=np.cumsum([0, *is_start]))


def restrict_crossings(data, cross_camera_fraction):
    """Keep a random fraction of the identities whole, and one camera of each other identity."""
    rng, is_kept = np.random.default_rng(0), np.ones(len(data), bool)
    identities = rng.permutation(data.identities)
    for identity in identities[round(cross_camera_fraction * len(identities)) :]:
        cameras = data.cameras[is_member := data.ids == identity]
        is_kept[is_member] = cameras == rng.choice(np.unique(cameras))
    return data[is_kept]


def score_linking(data):
    """Return the numbers of tracks, people and identities, and the pairwise scores."""
    model = rk.ReIdentifier(learner="cosine").fit(data.features)
    identities = model.link_tracks(data.features, data.tracks, data.cameras)
    indices = select_track_samples(data.tracks, data.cameras, 1)
    counts = len(indices), len(np.unique(data.ids)), len(np.unique(identities))
    scores = compute_pairwise_scores(data.ids[indices], identities[indices]).values()
    has_genuine_pairs = counts[0] > counts[1]
    return *counts, *(f"{score:.3f}" if has_genuine_pairs else "" for score in scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", metavar="DATA")
    parser.add_argument("--features", default="pretrained", help="the network, for images")
    arguments = parser.parse_args()
    counts, scores = ("Tracks", "People", "Identities"), ("Precision", "Recall", "F1")
    print_row("Data", "Track", "Who crosses", *counts, *scores)
    for path in arguments.paths:
        for track_name, data in iter_track_definitions(load_embeddings(path, arguments.features)):
            for name, fraction in CROSS_CAMERA_FRACTIONS.items():
                cells = score_linking(restrict_crossings(data, fraction))
                print_row(data.layout, track_name, name, *cells)


if __name__ == "__main__":
    main()
