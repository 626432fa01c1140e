"""The arguments of `python -m fastclf`, and its small commands."""

import argparse
import importlib.metadata
import platform
import sys
from collections.abc import Sequence

from numba.core import event

import fastclf
from fastclf._cli import race, study
from fastclf._cli.models import CLASSIFIERS, STUDIED, STUDIED_ROWS
from fastclf._compute import cpu
from fastclf._compute.cache import cache_folder
from fastclf._compute.threads import permitted_threads


class _CompileNotice(event.Listener):
    """Explains the pause, once for each family."""

    def __init__(self) -> None:
        self._announced: set[str] = set()

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__
        if not module.startswith("fastclf."):
            return  # one of Numba's own functions
        package = module.split(".")[1]
        if package not in self._announced and not package.startswith("_"):
            self._announced.add(package)
            notice = f"(compiling fastclf.{package} for this processor; later runs reuse it)"
            print(notice, file=sys.stderr, flush=True)

    def on_end(self, ended: event.Event) -> None:
        pass


def _print_info() -> None:
    libraries = ("numba", "numpy", "scipy", "scikit-learn")
    vector_features = sorted(
        name for name in cpu.FEATURES if name.startswith(("avx", "fma", "neon", "sse4", "sve"))
    )
    details = {
        "fastclf": fastclf.__version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{name: importlib.metadata.version(name) for name in libraries},
        "processor": cpu.NAME,
        "vectors": f"{cpu.INSTRUCTION_SET}, {8 * cpu.VECTOR_BYTES} bits",
        "features": " ".join(vector_features),
        "threads": permitted_threads(),
        "cache folder": cache_folder(),
    }
    for name, detail in details.items():
        print(f"{name:14}{detail}")


def _row_count(text: str) -> int:
    count = float(text)
    if not 100 <= count <= 1e8:
        raise argparse.ArgumentTypeError(f"{text} is not between 100 and 1e8")
    return int(count)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m fastclf", description=fastclf.__doc__)
    commands = parser.add_subparsers(dest="command")
    racing = commands.add_parser("race", help="time each estimator beside scikit-learn (default)")
    racing.add_argument("--models", nargs="+", choices=CLASSIFIERS, default=list(CLASSIFIERS))
    scaling = commands.add_parser("scaling", help="time the models on growing half-moon data")
    scaling.add_argument("--models", nargs="+", choices=STUDIED, default=list(STUDIED))
    scaling.add_argument(
        "--rows", nargs="+", type=_row_count, default=STUDIED_ROWS, help="default: 1e3 1e4 1e5 1e6"
    )
    commands.add_parser("warmup", help="compile every kernel now instead of on first use")
    commands.add_parser("info", help="print versions, processor features, threads, cache folder")
    parser.set_defaults(command="race", models=list(CLASSIFIERS))
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    with event.install_listener("numba:compile", _CompileNotice()):
        if options.command == "info":
            _print_info()
        elif options.command == "warmup":
            fastclf.warmup()
            print(f"The kernels are compiled, and kept in {cache_folder()}")
        elif options.command == "scaling":
            study.run(options.models, sorted(set(options.rows)))
        else:
            race.run(options.models)
