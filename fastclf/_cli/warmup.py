"""Compiling ahead, by running small jobs that between them reach the kernels."""

import importlib
import pkgutil
import warnings

from fastclf._cli import warmups
from fastclf._estimator.progress import progress


def warmup(verbose: int = 1) -> None:
    """Compile the kernels now, so that later fits and predictions need not wait for them.

    This takes a few minutes once per processor and version, and seconds afterwards.

    Parameters
    ----------
    verbose : int, default=1
        Show a progress bar.
    """
    families = [module.name for module in pkgutil.iter_modules(warmups.__path__)]
    with (
        progress(verbose, "warmup", len(families), "family") as report,
        warnings.catch_warnings(action="ignore"),  # the fits are too short to converge
    ):
        for done, family in enumerate(families):
            report(done, now=family)
            importlib.import_module(f"{warmups.__name__}.{family}").exercise()
        report(len(families))
