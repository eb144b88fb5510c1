"""ITML's inner loop, compiled because each projection depends on the previous one."""

import numpy as np

from reidkit._utils.jit import jit_entry_point


@jit_entry_point
def run_sweep(
    metric: np.ndarray,
    differences: np.ndarray,
    signs: np.ndarray,
    slack: np.ndarray,
    duals: np.ndarray,
    gamma: float,
) -> float:
    """Project onto each constraint in place, and return the total absolute change of `duals`."""
    n_features, dual_change = len(metric), 0.0
    projected = np.empty(n_features)
    for c in range(len(signs)):
        difference, sign = differences[c], signs[c]
        projected[:] = 0
        for i in range(n_features):
            for j in range(n_features):
                projected[j] += difference[i] * metric[i, j]
        distance = (projected * difference).sum()
        alpha = min(duals[c], sign * gamma / (gamma + 1) * (1 / distance - 1 / slack[c]))
        if alpha == 0:
            continue
        duals[c] -= alpha
        slack[c] = 1 / (1 / slack[c] + sign * alpha / gamma)
        dual_change += abs(alpha)
        beta = sign * alpha / (1 - sign * alpha * distance)
        for i in range(n_features):
            scaled = beta * projected[i]
            for j in range(n_features):
                metric[i, j] += scaled * projected[j]
    return dual_change
