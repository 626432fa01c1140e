"""Progress bars, shown with `verbose`.

scikit-learn's callbacks would need its version 1.9, a private method and the rich package.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

Report = Callable[..., None]


def ignore(done: float, **figures: Any) -> None:
    """The report of a silent fit."""


@contextlib.contextmanager
def progress(verbose: int, title: str, total: float | None, unit: str) -> Iterator[Report]:
    """Yield `report(done, **figures)`, which any thread may call with the count so far."""
    if not verbose:
        yield ignore
        return
    from tqdm import tqdm

    with tqdm(desc=title, total=total, unit=unit) as bar:

        def report(done: float, **figures: Any) -> None:
            if figures:
                bar.set_postfix(figures, refresh=False)
            bar.update(done - bar.n)

        yield report
