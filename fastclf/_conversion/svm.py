"""Support vector machines as scikit-learn's."""

from fastclf._conversion.twins import twin_of

CONVERTERS = {"LinearSVC": twin_of}
