"""Multi-layer perceptrons."""

from fastclf.neural_network._mlp import MLPClassifier

__all__ = ["MLPClassifier"]
