import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import fastclf
from fastclf._compute import simd
from fastclf._compute.jit import helper, kernel

CALLER = """
from fastclf._compute.jit import kernel
from callee import step

@kernel
def advance(x):
    return step(x)
"""
CALLEE = """
from fastclf._compute.jit import helper
from shared.constants import STEP

@helper
def step(x):
    return x + STEP
"""
SCRIPT = "from caller import advance; print(advance({}), len(advance.stats.cache_misses))"


class Project:
    """A kernel and its imports, run in new processes that print (result, compilations)."""

    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"
        (folder / "caller.py").write_text(CALLER)
        (folder / "callee.py").write_text(CALLEE)
        (folder / "shared").mkdir()
        self.set_step(1)

    def set_step(self, step):
        (self.folder / "shared" / "constants.py").write_text(f"STEP = {step}")

    def start(self, argument=10):
        return subprocess.Popen(
            [sys.executable, "-B", "-c", SCRIPT.format(argument)],
            cwd=self.folder,
            env={**os.environ, "FASTCLF_CACHE_DIR": str(self.cache)},
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, argument=10):
        return self.start(argument).communicate()[0].split()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_second_process_compiles_nothing_until_an_indirect_import_changes(project):
    assert project.run() == ["11", "1"]
    (project.folder / "unrelated.py").write_text("STEP = 5")
    assert project.run() == ["11", "0"]
    project.set_step(2)
    assert project.run() == ["12", "1"]


def test_editing_a_shared_helper_recompiles_its_users_only(project):
    package = project.folder / "fastclf"
    shutil.copytree(Path(fastclf.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    (project.folder / "callee.py").write_text("from fastclf._compute.vmath import tanh as step")
    assert project.run(0.0) == ["0.0", "1"]
    for name, compilations in [("linalg", "0"), ("simd", "1")]:
        with (package / "_compute" / f"{name}.py").open("a") as source:
            source.write("# edited")
        assert project.run(0.0) == ["0.0", compilations]


def test_truncated_cache_costs_one_compile(project):
    project.run()
    (stored,) = project.cache.iterdir()
    stored.write_bytes(stored.read_bytes()[:-100])
    assert project.run() == ["11", "1"]
    assert project.run() == ["11", "0"]


def test_unwritable_cache_only_costs_a_compile(project):
    project.cache = project.folder / "caller.py" / "below-a-file"
    assert project.run() == ["11", "1"]


def test_four_cold_processes_share_a_cache(project):
    racing = [project.start(argument) for argument in (10, 0.5, 10, 0.5)]
    assert [process.communicate()[0].split()[0] for process in racing] == ["11", "1.5"] * 2
    assert [project.run(10), project.run(0.5)] == [["11", "0"], ["1.5", "0"]]


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray


@helper
def element(array, at):
    return array[at]


@kernel
def add_ends(pair):
    return element(pair.first, 0) + element(pair.second, 1)


def test_read_only_arrays_share_one_compilation():
    writable, frozen = np.arange(2.0), np.arange(2.0)
    frozen.flags.writeable = False
    for pair in [Pair(frozen, writable), Pair(writable, writable), Pair(frozen, frozen)] * 2:
        assert add_ends(pair) == 1
    assert len(add_ends.signatures) == 1


def test_strided_arrays_and_python_calls_to_helpers_are_refused():
    with pytest.raises(TypeError, match="C-contiguous"):
        add_ends(Pair(np.arange(4.0)[::2], np.arange(2.0)))
    with pytest.raises(TypeError, match="only from compiled code"):
        element(np.arange(2.0), 0)


def test_bounds_checking_covers_vector_loads(monkeypatch):
    monkeypatch.setattr("numba.core.config.BOUNDSCHECK", 1)

    @kernel
    def total(x, at):
        return simd.sum_lanes(simd.load(x, at))

    x = np.ones(simd.lanes(np.float64))
    assert total(x, 0) == len(x)
    with pytest.raises(IndexError):
        total(x, 1)
