"""We follow scikit-learn 1.9. Some of its earlier checks and results differ from that version's."""

import pytest
import sklearn

IS_OLD_SKLEARN = tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9)
needs_current_sklearn = pytest.mark.skipif(IS_OLD_SKLEARN, reason="compares with scikit-learn 1.9")
