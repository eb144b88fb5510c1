"""Running all the trials of a data set's protocol."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from reidkit._utils.cluster import distribute_tasks, is_on_cluster
from reidkit._utils.labels import encode_labels
from reidkit._utils.progress import report_progress
from reidkit._utils.threads import limit_threads, serial_blas
from reidkit.datasets.dataset import Dataset
from reidkit.datasets.samples import FeatureSamples, Samples, as_samples
from reidkit.datasets.splits import make_splits
from reidkit.descriptors.feature_union import FeatureExtractor
from reidkit.evaluation.results import Trial, Trials
from reidkit.evaluation.shared_gram import SharedGram
from reidkit.evaluation.supervision import hide_labels
from reidkit.evaluation.trial import TrialRunner, TrialTask
from reidkit.models.adapter import ModelAdapter
from reidkit.models.training import extract_mirrored_samples
from reidkit.ranking.reranking import require_method


def run_protocol(
    data: Dataset,
    model: Any = None,
    trials: int | None = None,
    *,
    splits: Any = None,
    train_size: int | None = None,
    gallery: str = "single",
    supervision: str = "identities",
    rerank: str | None = None,
    dimensions: Sequence[int] = (),
    probabilities: bool = False,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Trials:
    """Train and test a copy of a model on each split. Descriptors are extracted only once.

    Parameters
    ----------
    data : Dataset
        Images, or their features.
    model : ReIdentifier, learner or Pipeline that ends in a learner, default=None
        The model to copy. None is `ReIdentifier()`.
    trials : int, default=None
        The number of trials. None is 10, or all that `splits` has.
    splits : str, path-like or list of lists, default=None
        A split file, or each trial's training identities. None trains on a random half of the
        identities, unless the data set has a fixed split.
    train_size : int, default=None
        The number of training identities. Given splits are subsampled to it.
    gallery : {"single", "all"}, default="single"
        One image of each test identity, or all other test images.
    supervision : {"identities", "tracks", "none"}, default="identities"
        The labels that training sees, beside the cameras. In a data set without tracks, each
        identity in each camera is one track.
    rerank : {"k-reciprocal", "one-to-one"}, default=None
        A re-ranking method, whose scores are reported beside the plain ones.
    dimensions : sequence of int, default=()
        Numbers of leading components, for each of which rank-1 is also computed.
    probabilities : bool, default=False
        Whether to calibrate a `ReIdentifier` in the first trial, whose examples a report shows.
    random_state : int or None, default=0
        Seeds the splits, and the order of samples whose identities are hidden.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Returns
    -------
    trials : Trials

    Examples
    --------
    >>> import reidkit as rk
    >>> trials = run_protocol(rk.make_pedestrians(40), rk.ReIdentifier("elf6", "kfda"), trials=2)
    >>> len(trials), trials.cmc.shape
    (2, (20,))
    """
    if rerank is not None:
        require_method(rerank)
    trial_splits = make_splits(
        data,
        splits=splits,
        trials=trials,
        train_size=train_size,
        gallery=gallery,
        random_state=random_state,
    )
    template = ModelAdapter.from_template(model, data)
    rng = np.random.default_rng(random_state)
    tasks = [
        TrialTask(split, hide_labels(data, split.train, supervision, rng)) for split in trial_splits
    ]
    for _, inputs in tasks:  # before the slow extraction
        template.validate_labels(inputs.ids, inputs.cameras, len(inputs.indices), inputs.tracks)
    with limit_threads(n_jobs), serial_blas:
        data = template.select_features(data)
        runner = TrialRunner(template, encode_labels(data.ids), data.cameras, rerank, dimensions)
        runner, samples = _precompute_shared_features(runner, data, len(trial_splits))
        calibrated_count = int(probabilities)
        pending_trials = chain(
            _run_trials(replace(runner, calibrate=True), samples, tasks[:calibrated_count]),
            _run_trials(runner, samples, tasks[calibrated_count:]),
        )
        results = Trials()
        with report_progress("Trials", len(trial_splits)) as advance:
            for trial in pending_trials:
                results.append(trial)
                advance(1)
    return results


def _precompute_shared_features(
    runner: TrialRunner, data: Dataset, trial_count: int
) -> tuple[TrialRunner, Samples]:
    """Do once what is the same in every trial. Return the updated runner, and its samples."""
    model, samples = runner.template.reidentifier, as_samples(data.samples)
    if model is None or not (descriptors := model.make_descriptors(samples)):
        return runner, samples
    extractor = FeatureExtractor(descriptors)
    raw_features = extractor.extract(samples)
    model.set_params(features=descriptors)
    if (mirrored_samples := extract_mirrored_samples(data, runner.template)) is not None:
        raw_features = np.vstack([raw_features, mirrored_samples.values])
        runner = replace(runner, has_mirrored_samples=True)
    elif trial_count > 1 and SharedGram.is_applicable(model, extractor, len(samples)):
        runner = replace(runner, shared_gram=SharedGram(extractor, raw_features))
    return runner, FeatureSamples.from_source(raw_features)


def _run_trials(
    runner: TrialRunner, samples: Samples, tasks: Sequence[TrialTask]
) -> Iterator[Trial]:
    if is_on_cluster() and len(tasks) > 1 and not samples.has_images:
        return distribute_tasks(runner.run_on_matrix, tasks, samples.values)
    # A single trial runs locally, and sends its own large steps to the cluster.
    return (runner.run(samples, task) for task in tasks)
