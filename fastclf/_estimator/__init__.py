"""What estimators share: base classes, parameters, inputs, labels, weights, progress."""
