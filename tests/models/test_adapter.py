import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import reidkit as rk
from reidkit.datasets.samples import as_samples
from reidkit.models.adapter import ModelAdapter
from tests.helpers import make_clustered_features

X, y, cameras = make_clustered_features(12, n_features=6)
PIPELINES = {
    "flat": make_pipeline(StandardScaler(), rk.XQDA()),
    "passthrough": make_pipeline("passthrough", StandardScaler(), None, rk.XQDA()),
    "nested first step": make_pipeline(make_pipeline(StandardScaler(), "passthrough"), rk.XQDA()),
    "nested last step": make_pipeline(StandardScaler(), make_pipeline("passthrough", rk.XQDA())),
    "passthrough last step": make_pipeline(StandardScaler(), rk.XQDA(), "passthrough"),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_fitted_pipeline_embeds_with_its_last_estimator(name):
    adapter, scaled = ModelAdapter(clone(PIPELINES[name])), StandardScaler().fit_transform(X)
    assert (adapter.has_metric, adapter.choices) == (False, {})
    adapter.model.fit(X, y)
    expected = rk.XQDA().fit(scaled, y)
    embeddings = adapter.embed(as_samples(X))
    assert_allclose(
        adapter.metric.distances(embeddings, embeddings),
        expected.pairwise_distances(scaled, scaled),
        atol=1e-9,
    )
    assert adapter.summarize() == {"model": "Pipeline", "choices": expected.choices_}


@pytest.mark.parametrize("is_routed", [False, True])
@pytest.mark.parametrize("name", PIPELINES)
def test_fit_passes_cameras_to_the_learner(name, is_routed):
    adapter, scaled = ModelAdapter(clone(PIPELINES[name])), StandardScaler().fit_transform(X)
    with sklearn.config_context(enable_metadata_routing=is_routed):
        adapter.fit(as_samples(X), y, cameras)
    with_cameras, without_cameras = (
        rk.XQDA().fit(scaled, y, argument).embed(scaled) for argument in (cameras, None)
    )
    assert_allclose(adapter.embed(X), with_cameras, atol=1e-9)
    assert not np.allclose(with_cameras[:, 0], without_cameras[:, 0])


def test_from_template_wraps_a_learner_and_copies_a_pipeline():
    data = rk.Dataset(y, cameras, features=X)
    assert isinstance(ModelAdapter.from_template(rk.XQDA(), data).reidentifier.learner, rk.XQDA)
    adapter = ModelAdapter.from_template(clone(PIPELINES["flat"]).fit(X, y), data)
    assert isinstance(adapter.model, Pipeline)
    assert (adapter.reidentifier, adapter.has_metric) == (None, False)


def test_match_probabilities_use_the_gallery_size_and_need_a_calibration():
    distances, model = np.array([[0.5, 20.0]]), rk.ReIdentifier(learner="xqda").fit(X, y)
    assert_allclose(
        ModelAdapter(model).compute_match_probabilities(distances, 9),
        model.match_probability(distances, prior=0.1),
    )
    uncalibrated = ModelAdapter(model.learner_)
    assert uncalibrated.compute_match_probabilities(distances, 9).tolist() == [[None, None]]
