"""Multi-layer perceptrons."""

from fastclf._mirror import mirror as _mirror
from fastclf.neural_network._mlp import MLPClassifier

__all__ = ["MLPClassifier"]
__getattr__ = _mirror(__name__)
