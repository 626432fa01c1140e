"""The kernels that check features and code labels."""

import numpy as np

from fastclf._estimator import features, labels


def exercise() -> None:
    for dtype in (np.float32, np.float64):
        features.check_finite(np.ones((2, 2), dtype))
    for y in ([1, 3], ["no", "yes"]):
        labels.encode_labels(np.tile(y, 1000))
