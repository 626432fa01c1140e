"""The metrics. The multiclass wrappers have no kernels of their own."""

import numpy as np

from fastclf import metrics

_N_ROWS = 5000  # enough for labels to be numbered by a kernel


def exercise() -> None:
    rows = np.arange(_N_ROWS)
    signs = rows % 2 * 2 - 1
    for weights in (None, np.ones(_N_ROWS)):
        for labels in (signs, signs.astype(str), rows % 2):
            metrics.confusion_matrix(labels, labels[::-1], sample_weight=weights)
        for dtype in (np.float64, np.float32, np.int64):
            metrics.roc_auc_score(signs, rows.astype(dtype), sample_weight=weights)
