"""Nonlinear local metric learning, trained by hand-written backpropagation."""

from reidkit.learners.nlml.estimator import NLML

__all__ = ["NLML"]
