"""Linear models as scikit-learn's."""

from fastclf._conversion.twins import twin_of

CONVERTERS = {"LogisticRegression": twin_of}
