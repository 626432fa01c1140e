"""Earlier formats of `fastclf.svm`."""

from fastclf._storage.migrations import Attributes, Step


def _name_the_kernel(attributes: Attributes) -> None:
    if isinstance(kernel := attributes.get("_kernel"), tuple):
        attributes["_kernel"] = dict(
            zip(("name", "gamma", "coef0", "degree"), kernel, strict=False)
        )


FROM_1: dict[str, Step] = {"SVC": _name_the_kernel}
