import numpy as np
import pytest
from numpy.testing import assert_allclose

from reidkit.descriptors.backbone.pooling import pool_foreground_stripes


@pytest.mark.parametrize("stripe_count", [1, 7, 12])
def test_numpy_pooling_matches_pytorch_operators(backbone_extra, stripe_count):
    import torch
    from torch.nn.functional import adaptive_avg_pool2d, interpolate, layer_norm

    rng = np.random.default_rng(0)
    shapes = [(2, 23, 9, 4), (2, 3, 2, 5), (2, 7, 3, 6)]
    feature_maps = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
    tensors = [layer_norm(torch.tensor(values), values.shape[-1:]) for values in feature_maps]
    column_weights = torch.exp(-8 * torch.tensor([-1 / 3, 0, 1 / 3]) ** 2)
    contrast = torch.einsum("nrcd,c->nd", tensors[-1], column_weights - column_weights.mean())
    similarity = layer_norm(torch.einsum("nrcd,nd->nrc", tensors[-1], contrast), (7, 3))
    foreground = (column_weights * torch.sigmoid(2 * similarity))[:, None]

    pooled_maps = pool_foreground_stripes(feature_maps, stripe_count)
    for actual, tensor in zip(pooled_maps, tensors, strict=True):
        weights = interpolate(foreground, tensor.shape[1:3], mode="bilinear")
        sums = adaptive_avg_pool2d(weights * tensor.permute(0, 3, 1, 2), (stripe_count, 1))
        expected = sums / adaptive_avg_pool2d(weights, (stripe_count, 1))
        assert_allclose(actual, expected[..., 0].transpose(1, 2).numpy(), atol=1e-5)
