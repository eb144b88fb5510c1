"""NLML's elementwise operations, each compiled into one pass that preserves the dtype."""

import numpy as np

from reidkit._utils.jit import jit_entry_point, jit_internal


@jit_internal
def _compute_cube_root(t: np.floating, float_type: type) -> np.floating:
    """Return t^(1/3) for t >= 1. Unlike `np.cbrt`, it can be vectorized."""
    bits = np.float32(t).view(np.int32)  # dividing the exponent by 3 has an error below 4%
    estimate_bits = np.int32(np.float32(bits) * np.float32(1 / 3) + np.float32(709958130))
    root = float_type(np.int32(estimate_bits).view(np.float32))
    for _ in range(2):  # Halley's method
        cube = root * root * root
        root *= (cube + t + t) / (cube + cube + t)
    return root


@jit_entry_point
def apply_soft_sigmoid(z: np.ndarray, bias: np.ndarray) -> None:
    """Replace z by the y with y^3 / 3 + y = z + bias, by Cardano's formula."""
    float_type = z.dtype.type
    for i in range(len(z)):
        for j in range(len(bias)):
            a = float_type(1.5) * (z[i, j] + bias[j])
            square = _compute_cube_root(abs(a) + np.sqrt(a * a + float_type(1)), float_type) ** 2
            z[i, j] = (a + a) * square / (square * square + square + float_type(1))


@jit_entry_point
def backpropagate_soft_sigmoid(gradient: np.ndarray, y: np.ndarray) -> None:
    """Multiply `gradient` in place by dy/dz = 1 / (1 + y^2)."""
    one = y.dtype.type(1)
    for i in range(len(y)):
        for j in range(y.shape[1]):
            gradient[i, j] /= one + y[i, j] * y[i, j]


@jit_entry_point
def compute_gated_distances(
    products: np.ndarray,
    norms: tuple,
    gates: tuple,
    beta: float,
    local_distances: np.ndarray,
    normalizers: np.ndarray,
) -> np.ndarray:
    """Overwrite each network's `products` with its distances d_k, and return D.

    `norms` and `gates` are pairs (of the rows, of the columns), with networks on axis 0. Also fills
    `local_distances` with sum_k w_k d_k, and `normalizers` with 1 / sum_k s_k(x) s_k(y).
    """
    network_count, row_count, column_count = products.shape
    float_type = products.dtype.type
    gated_distances = np.empty_like(local_distances)
    for i in range(row_count):
        local_distances[i], normalizers[i] = 0, network_count == 1
        for k in range(network_count):
            distances, row_norm, column_norms = products[k, i], norms[0][k, i], norms[1][k]
            for j in range(column_count):
                distances[j] = row_norm + column_norms[j] - float_type(2) * distances[j]
            if k > 0:
                row_gate, column_gates = gates[0][k - 1, i], gates[1][k - 1]
                for j in range(column_count):
                    normalizers[i, j] += row_gate * column_gates[j]
                    local_distances[i, j] += row_gate * column_gates[j] * distances[j]
        for j in range(column_count):
            normalizers[i, j] = float_type(1) / normalizers[i, j]
            local_distances[i, j] *= normalizers[i, j]
            gated_distances[i, j] = float_type(beta) * products[0, i, j] + local_distances[i, j]
    return gated_distances


@jit_entry_point
def compute_network_distance_gradients(
    distance_gradients: np.ndarray,
    gates: tuple,
    beta: float,
    normalizers: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set out[k] = dJ/dd_k = w_k dJ/dD, where `distance_gradients` is dJ/dD."""
    float_type = out.dtype.type
    for i in range(out.shape[1]):
        for j in range(out.shape[2]):
            out[0, i, j] = float_type(beta) * distance_gradients[i, j]
        for k in range(1, len(out)):
            row_gate, column_gates = gates[0][k - 1, i], gates[1][k - 1]
            for j in range(out.shape[2]):
                out[k, i, j] = (
                    distance_gradients[i, j] * normalizers[i, j] * row_gate * column_gates[j]
                )
