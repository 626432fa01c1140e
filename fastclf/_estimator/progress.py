"""Progress bars, shown with `verbose`.

scikit-learn's callbacks would need its version 1.9, a private method and the rich package.
"""

import contextlib
from collections.abc import Callable, Iterator

Report = Callable[..., None]


def ignore(done: float, **figures: object) -> None:
    """The report of a silent fit."""


_SILENCE = contextlib.nullcontext(ignore)


def progress(
    verbose: int, title: str, total: float | None, unit: str
) -> contextlib.AbstractContextManager[Report]:
    """Gives `report(done, **figures)`, which any thread may call with the count so far."""
    return _bar(title, total, unit) if verbose else _SILENCE


@contextlib.contextmanager
def _bar(title: str, total: float | None, unit: str) -> Iterator[Report]:
    from tqdm import tqdm

    with tqdm(desc=title, total=total, unit=unit) as bar:

        def report(done: float, **figures: object) -> None:
            if figures:
                bar.set_postfix(figures, refresh=False)
            bar.update(done - bar.n)

        yield report
