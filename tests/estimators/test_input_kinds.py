"""However the same whole numbers are stored, every estimator answers alike."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils.validation import has_fit_parameter

from tests.models import ESTIMATORS, answers, assert_same_answers, make, sample

pytestmark = pytest.mark.filterwarnings("ignore")


def long_indices(X):
    matrix = sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


DENSE = [lambda X, dtype=dtype: X.astype(dtype) for dtype in (bool, np.uint8, np.int32, np.int64)]
SPARSE = [long_indices, lambda X: sparse.csc_matrix(X, dtype=bool), sparse.coo_array]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_types_and_sparse_formats(name, is_weighted):
    X, y = sample(90, 12)
    X, model = (X > 3).astype(float), make(name)
    if is_weighted and not has_fit_parameter(model, "sample_weight"):
        pytest.skip("it takes no weights")
    weights = {"sample_weight": np.linspace(0.5, 2, len(X))} if is_weighted else {}

    def fitted_answers(rows):
        given = answers(make(name).fit(rows, y, **weights), rows)
        return {
            key: part.toarray() if sparse.issparse(part) else part for key, part in given.items()
        }

    groups = [(X, DENSE)]
    if model.__sklearn_tags__().input_tags.sparse:
        groups.append((sparse.csr_array(X), SPARSE))
    for plain, kinds in groups:
        expected = fitted_answers(plain)
        for kind in kinds:
            assert_same_answers(fitted_answers(kind(X)), expected, 1e-5)
