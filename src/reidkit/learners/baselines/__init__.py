"""The baseline methods of the MFML and NLML papers."""

from reidkit.learners.baselines.gaussian import KISSME, XQDA, Mahalanobis
from reidkit.learners.baselines.graph_fisher import KLFDA, KNFST, LFDA, MFA
from reidkit.learners.baselines.itml import ITML
from reidkit.learners.baselines.lmnn import LMNN
from reidkit.learners.baselines.plain import Cosine, Euclidean, Manhattan

__all__ = [
    "ITML",
    "KISSME",
    "KLFDA",
    "KNFST",
    "LFDA",
    "LMNN",
    "MFA",
    "XQDA",
    "Cosine",
    "Euclidean",
    "Mahalanobis",
    "Manhattan",
]
