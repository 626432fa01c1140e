"""Fitted models as ONNX graphs.

Our own estimators are written out here, in float64 and with their categories and missing cells,
which their scikit-learn twins could not carry. skl2onnx translates scikit-learn's steps.
"""

from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator

from fastclf._typing import MatrixLike

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: BaseEstimator, example_rows: MatrixLike) -> "ModelProto":
    """An ONNX graph that predicts as the model does; it needs ``pip install 'fastclf[onnx]'``.

    Parameters
    ----------
    model : fitted classifier
        Alone or at the end of a pipeline, or inside a search or one of scikit-learn's calibrated,
        frozen and threshold wrappers.
    example_rows : array-like or data frame
        Rows such as `predict` takes. They set the inputs: "X" for a matrix or a list of texts, or
        one of shape (n, 1) for each column of a frame, under its name. A missing cell is NaN, or
        "" in text. The graph is run on these rows and compared with the model, so give hundreds.

    Returns
    -------
    onnx.ModelProto
        Its outputs are "label", and "probabilities" or, for a model without those, "scores".

    Raises
    ------
    ValueError
        If ONNX cannot express some part, or the graph answers otherwise than the model.
    """
    try:
        from fastclf._export.models import export
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"to_onnx needs {error.name}: pip install 'fastclf[onnx]'", name=error.name
        ) from error
    return export(model, example_rows)
