"""Random forests."""

import numpy as np

from fastclf._storage.migrations import Attributes, Step
from fastclf._storage.migrations.tree import without_scored_columns


def _forget_row_weights(attributes: Attributes) -> None:
    """Under `class_weight`, they told each training row's label."""
    without_scored_columns(attributes)
    seeds, weights = attributes.pop("_seeds"), attributes.pop("_draw_weights")
    is_uniform = weights is None or np.ptp(weights) == 0
    n_rows, n_draws = (
        np.full(len(seeds), attributes.pop(name), np.int64) * is_uniform
        for name in ("_n_rows", "_n_draws")
    )
    attributes["_samples"] = {"seeds": seeds, "n_rows": n_rows, "n_draws": n_draws, "weighted": {}}


FROM_1: dict[str, Step] = {"RandomForestClassifier": _forget_row_weights}
