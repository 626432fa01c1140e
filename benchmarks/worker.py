"""Measuring cells in a child process, for asv to record.

asv starts a process for every figure of every cell, and importing the libraries takes longer than
most cells do. So a child goes on to further cells for a few seconds, and leaves all their figures
in the working folder, which lasts for one run of a benchmark class.
"""

import json
import multiprocessing
import pkgutil
import sys
import time
import warnings
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path

Cell = tuple[str | float, ...]
Figures = dict[str, float]  # empty for a cell that was not run
_AHEAD_SECONDS = 3


def _serve(function: str, cells: Sequence[Cell], parent: Connection) -> None:
    measure = pkgutil.resolve_name(f"benchmarks.measure.{function}")
    warnings.simplefilter("ignore")
    deadline = time.perf_counter() + _AHEAD_SECONDS
    for cell in cells:
        parent.send("started")
        parent.send(measure(*cell))
        if time.perf_counter() > deadline:
            break


def figures(
    function: str, cell: Cell, further: Sequence[Cell] = (), limit: float | None = None
) -> Figures:
    """What `function` of the measure package gives for the cell, if it ends within the limit."""

    def path(of: Cell) -> Path:
        return Path("-".join(map(str, [function.replace(":", "."), *of])) + ".json")

    if not path(cell).exists():
        cells = [cell, *(other for other in further if not path(other).exists())]
        # asv imports this package without its folder on the path. An installed fastclf goes first.
        sys.path.append(str(Path(__file__).parents[1]))
        context = multiprocessing.get_context("spawn")
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=_serve, args=(function, cells, writer))
        child.start()
        writer.close()
        try:
            for measured in cells:
                reader.recv()
                has_ended = reader.poll(limit)
                path(measured).write_text(json.dumps(reader.recv() if has_ended else {}))
                if not has_ended:
                    break
        except EOFError:  # if a further cell failed, it will again when its turn comes
            if not path(cell).exists():
                raise
        finally:
            child.kill()
            child.join()
    return json.loads(path(cell).read_text())
