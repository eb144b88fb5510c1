"""The NLML estimator: input preprocessing, the training schedule, and early stopping."""

import math
from collections.abc import Sequence
from dataclasses import fields
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from reidkit._utils.chunking import iter_row_chunks, make_batch_slices, take_rows
from reidkit._utils.linalg import compute_principal_axes
from reidkit._utils.progress import report_progress
from reidkit._utils.validation import as_matrix
from reidkit.learners.base import MetricLearner
from reidkit.learners.embedders import LinearEmbedder
from reidkit.learners.labels import TrainingLabels
from reidkit.learners.nlml.loss import Objective
from reidkit.learners.nlml.networks import ACTIVATIONS, GatedMLPEmbedder, InputTransform, Layer
from reidkit.learners.nlml.training import FULL_BATCH_SAMPLES, Stage, Trainer, initialize_regions
from reidkit.learners.parameters import (
    BOOLEAN,
    NON_NEGATIVE,
    NON_NEGATIVE_INT,
    POSITIVE,
    POSITIVE_INT,
    Constraint,
    make_choice_constraint,
)
from reidkit.learners.selection.folds import SELECTION_SAMPLES, Fold, make_folds
from reidkit.learners.selection.search import compute_identity_scores
from reidkit.ranking.metrics import GatedMetric

_STEPS_PER_VALIDATION = 5  # the region centres are updated at the same interval
_N_ITER_NO_CHANGE = 6  # validations without a better score, before training stops
_INPUT_NORM = 1.2  # initial impostor distances, about 2 * 1.2^2, then exceed threshold=2
_MIN_COMPONENTS_TO_NORMALIZE = 32  # with fewer, the norm carries too much of the information


def _are_layer_sizes(layers: Any) -> bool:
    return np.ndim(layers) == 1 and len(layers) > 0 and all(map(POSITIVE_INT.accepts, layers))


def _fit_input_transform(
    variants: list[np.ndarray], sample_indices: np.ndarray, max_components: int
) -> InputTransform:
    subsample_indices = sample_indices[
        :: -(-len(sample_indices) * len(variants) // FULL_BATCH_SAMPLES)
    ]
    mean, axes, variances = compute_principal_axes(
        np.vstack([take_rows(X, subsample_indices) for X in variants]), max_components
    )
    # Whiten with the exponent 1/4 instead of 1/2, and scale to a mean squared norm of 1.
    scales = variances**-0.25 / np.sqrt(variances).sum() ** 0.5
    scales *= variances[0] > 1e-29  # if all samples are equal, the variance is rounding error
    components = LinearEmbedder(mean, axes * scales[:, None].astype(axes.dtype))
    return InputTransform(components, len(axes) >= _MIN_COMPONENTS_TO_NORMALIZE, _INPUT_NORM)


class _FoldTrainer:
    """Trains on one fold. `variants` holds X and, if it is given, X_mirror."""

    def __init__(
        self, model: "NLML", variants: list[np.ndarray], fold: Fold, rng: np.random.RandomState
    ) -> None:
        self.fold, self.metric = fold, model.metric_
        # Scale n_pca and the layer sizes of a validation model by its fraction of the training
        # samples, so that it overfits at the same step as the final model.
        is_small = len(variants[0]) <= FULL_BATCH_SAMPLES // 2
        size_factor = len(fold.train_indices) / len(fold.labels) if is_small else 1
        self.input_transform = _fit_input_transform(
            variants, fold.train_indices, math.ceil(size_factor * model.n_pca)
        )
        inputs = np.array(
            [
                np.vstack([self.input_transform(X[row_slice]) for row_slice in iter_row_chunks(X)])
                for X in variants
            ]
        )
        self.validation_inputs, n_inputs = inputs[0, fold.validation_indices], inputs.shape[2]
        layer_sizes = accumulate(
            [n_inputs, *(math.ceil(size_factor * n) for n in model.layers)], min
        )
        layers = [
            Layer.make_identity(model.n_regions + 1, *pair, model.activation)
            for pair in pairwise(layer_sizes)
        ]
        if model.activation == "relu":  # start in the linear range, to preserve negative inputs
            layers[0].biases[:] = np.abs(inputs).max()
        objective = Objective(*(getattr(model, field.name) for field in fields(Objective)))
        regions = initialize_regions(inputs[0, fold.train_indices], model.n_regions, rng)
        self.trainer = Trainer(
            inputs[:, fold.train_indices],
            fold.training_labels,
            regions,
            layers,
            objective,
            model.momentum,
            rng,
        )

    def make_embedder(self) -> GatedMLPEmbedder:
        return GatedMLPEmbedder(self.input_transform, self.trainer.regions, self.trainer.layers)

    def compute_rank_statistics(self) -> np.ndarray:
        embeddings = self.make_embedder().embed_inputs(self.validation_inputs)
        return self.fold.compute_rank_statistics(self.metric.distances(embeddings, embeddings))


class NLML(MetricLearner):
    """Nonlinear local metric learning: one global network and K local ones, with k-means gates.

    The distance is D = beta d_0 + sum_k w_k(x, y) d_k, where d_k is the squared distance between
    the outputs of network k. The weights depend on the pair, so `transform` returns only the global
    network's output; rank with `pairwise_distances` or `top_k`.

    Parameters
    ----------
    n_regions : int, default=4
        K, the number of local networks. 0 is the paper's NLML1.
    beta : float, default=1.0
        The weight of the global network.
    layers : sequence of int, default=(500, 400, 300)
        The number of outputs of each layer, capped at its number of inputs.
    activation : {"sigmoid", "tanh", "relu", "linear"}, default="sigmoid"
        "sigmoid" is the paper's non-saturating one. "linear" is the paper's NLML2.
    n_pca : int, default=500
        The maximum number of principal components that the networks take as input.
    threshold : float, default=2.0
        tau, the distance that separates genuine from impostor pairs in the loss.
    margin : float, default=1.0
        c, the margin on each side of `threshold`.
    sharpness : float, default=5.0
        gamma, of the generalized logistic loss. Higher values approach the hinge loss.
    weight_decay : float, default=0.01
        lambda, the coefficient of the L2 penalty on weights and biases.
    negative_weight : float, default=10.0
        The total weight of the impostor pairs, relative to that of the genuine pairs.
    learning_rate : float, default=2.5e-4
        The rate of fine-tuning; pre-training uses 1.5 times this. A step that would increase the
        loss is halved. The paper's descent is `learning_rate=0.004, momentum=0`.
    momentum : float, default=0.9
        The momentum coefficient, in [0, 1).
    pretrain_steps : int, default=2
        The number of steps for each layer, on the loss at its output, with earlier layers frozen.
    max_iter : int, default=200
        The maximum number of fine-tuning steps.
    tol : float, default=0.1
        Training stops after a round of 5 steps that each decrease the loss by less than this.
    early_stopping : bool, default=True
        Whether to keep the step at which models trained on folds score best on their validation
        identities.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds, the k-means initialization and the batches.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Attributes
    ----------
    loss_curve_ : list of float, of length n_iter_ + 1
        The loss before fine-tuning and after each step. Beyond 4,096 samples, each step has its own
        batch of identities.
    validation_curve_ : list of float
        The validation score, in [0, 1], before fine-tuning and after each round of 5 steps. Empty
        without early stopping, or if there are too few samples for folds.
    n_iter_ : int
        The number of fine-tuning steps that were run.
    n_steps_ : int
        The number of fine-tuning steps of the model that was kept.
    n_components_ : int
        The length of a row of `transform`.
    n_features_in_ : int
        The number of columns of X.
    metric_ : Metric
        The distance between rows of `embed`.
    choices_ : dict
        The hyperparameters in use.

    Examples
    --------
    >>> import reidkit as rk
    >>> data = rk.make_pedestrians(30)
    >>> model = NLML(2).fit(rk.ELF6().fit_transform(data.images), data.ids, cameras=data.cameras)
    >>> model.loss_curve_[-1] < model.loss_curve_[0]
    True
    """

    uses_mirrored_samples = True
    _constraints: ClassVar = {
        "n_regions": [NON_NEGATIVE_INT],
        "beta": [POSITIVE],
        "layers": [Constraint(_are_layer_sizes, "positive integers")],
        "activation": [make_choice_constraint(*ACTIVATIONS)],
        "n_pca": [POSITIVE_INT],
        "threshold": [POSITIVE],
        "margin": [NON_NEGATIVE],
        "sharpness": [POSITIVE],
        "weight_decay": [NON_NEGATIVE],
        "negative_weight": [POSITIVE],
        "learning_rate": [POSITIVE],
        "momentum": [
            Constraint(lambda v: isinstance(v, Real) and 0 <= float(v) < 1, "from 0 to below 1")
        ],
        "pretrain_steps": [NON_NEGATIVE_INT],
        "max_iter": [POSITIVE_INT],
        "tol": [NON_NEGATIVE],
        "early_stopping": [BOOLEAN],
    }
    _choice_attributes: ClassVar = {"n_steps": "n_steps_", "n_iter": "n_iter_"}

    def __init__(
        self,
        n_regions: int = 4,
        beta: float = 1.0,
        layers: Sequence[int] = (500, 400, 300),
        activation: str = "sigmoid",
        *,
        n_pca: int = 500,
        threshold: float = Objective.threshold,
        margin: float = Objective.margin,
        sharpness: float = Objective.sharpness,
        weight_decay: float = Objective.weight_decay,
        negative_weight: float = Objective.negative_weight,
        learning_rate: float = 2.5e-4,
        momentum: float = 0.9,
        pretrain_steps: int = 2,
        max_iter: int = 200,
        tol: float = 0.1,
        early_stopping: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_regions = n_regions
        self.beta = beta
        self.layers = layers
        self.activation = activation
        self.n_pca = n_pca
        self.threshold = threshold
        self.margin = margin
        self.sharpness = sharpness
        self.weight_decay = weight_decay
        self.negative_weight = negative_weight
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.pretrain_steps = pretrain_steps
        self.max_iter = max_iter
        self.tol = tol
        self.early_stopping = early_stopping
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        cameras: ArrayLike | None = None,
        X_mirror: ArrayLike | None = None,
    ) -> Self:
        """Train the networks.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,), default=None
            The identity of each sample, as integers or strings. None raises ValueError.
        cameras : array-like of shape (n_samples,), default=None
            The camera of each sample, as integers or strings.
        X_mirror : array-like of shape (n_samples, n_features), default=None
            The features of each sample's mirrored image, which augment the training set.

        Returns
        -------
        self
        """
        return self._validate_and_fit(X, y, cameras, X_mirror=X_mirror)

    def _fit(
        self,
        X: np.ndarray,
        labels: TrainingLabels,
        rng: np.random.RandomState,
        X_mirror: Any = None,
    ) -> None:
        variants = [X] if X_mirror is None else [X, as_matrix(X_mirror, "X_mirror")]
        if variants[-1].shape != X.shape:
            raise ValueError(f"X_mirror must have X's shape {X.shape}, got {variants[-1].shape}")
        self.metric_ = GatedMetric(self.n_regions, self.beta)
        full_training_set = Fold(labels, np.arange(len(X)), np.empty(0, int))
        folds = [full_training_set, *self._make_validation_folds(labels, rng)]
        runs = [_FoldTrainer(self, variants, fold, rng) for fold in folds]
        for run in runs:
            self._pretrain(run.trainer)
        self._fine_tune(runs[0], runs[1:])

    def _make_validation_folds(
        self, labels: TrainingLabels, rng: np.random.RandomState
    ) -> list[Fold]:
        if not self.early_stopping:
            return []
        folds = make_folds(labels, 4, rng)[: 2 if len(labels) <= SELECTION_SAMPLES else 1]
        return [fold.subsample_validation_set(SELECTION_SAMPLES, rng) for fold in folds]

    def _pretrain(self, trainer: Trainer) -> None:
        for layer_index in range(len(self.layers) if self.pretrain_steps else 0):
            trainer.begin_stage(Stage(layer_index, layer_index + 1, 1.5 * self.learning_rate))
            for _ in range(self.pretrain_steps):
                trainer.run_step()
        trainer.begin_stage(Stage(0, len(self.layers), self.learning_rate))

    def _fine_tune(self, final_run: _FoldTrainer, validation_runs: list[_FoldTrainer]) -> None:
        """Train all runs in lockstep, and keep `final_run` as of the best validation score."""
        losses: list[float] = [final_run.trainer.loss]
        scores: list[float] = []

        def record_validation_score() -> None:
            statistics = [run.compute_rank_statistics() for run in validation_runs]
            if sum(map(len, statistics)):
                scores.append(float(compute_identity_scores(statistics).mean()))

        record_validation_score()
        self.embedder_, self.n_steps_ = final_run.make_embedder(), 0
        with report_progress("Training NLML", self.max_iter) as advance:
            for steps in make_batch_slices(self.max_iter, _STEPS_PER_VALIDATION):
                loss_decreases = []
                for _ in range(steps.start, steps.stop):
                    loss_decreases.append(final_run.trainer.run_step())
                    losses.append(final_run.trainer.loss)
                    for run in validation_runs:
                        run.trainer.run_step()
                    advance(1)
                record_validation_score()
                if not scores or scores[-1] >= max(scores):
                    self.embedder_, self.n_steps_ = final_run.make_embedder(), steps.stop
                validations_since_best = (steps.stop - self.n_steps_) // _STEPS_PER_VALIDATION
                if max(loss_decreases) < self.tol or validations_since_best >= _N_ITER_NO_CHANGE:
                    break
                for run in [final_run, *validation_runs]:
                    run.trainer.update_centres()
        self.n_iter_ = len(losses) - 1
        self.loss_curve_, self.validation_curve_ = losses, scores
