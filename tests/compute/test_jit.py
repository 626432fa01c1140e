import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import fastclf
from fastclf._compute import cache, cpu, simd, sorting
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


def test_only_old_files_of_other_versions_are_removed(project):
    version = cache._version(Path(sorting.__file__))
    stays = [f"fastclf._compute.sorting.sort-{version}-{'0' * 12}", "notes.txt"]
    goes = [
        f"fastclf._compute.sorting.sort-{'f' * 12}-{'0' * 12}",
        f"fastclf._compute.sorting.sort-{'f' * 24}",
        f"fastclf._gone.sort-{version}-{'0' * 12}",
        f"{stays[0]}.1234.tmp",
    ]
    project.cache.mkdir()
    for name in stays + goes:
        (project.cache / name).touch()
        os.utime(project.cache / name, (0, time.time() - 31 * 86400))
    (project.cache / (recent := goes[0].replace("ff", "ee"))).touch()
    project.run()
    left = {path.name for path in project.cache.iterdir() if not path.name.startswith("caller")}
    assert left == {*stays, recent}


def run_with(script, **environment):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_CPU", "FASTCLF_"))}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=inherited | environment, capture_output=True, text=True)


def test_forbidden_compilation_names_the_kernel(tmp_path):
    script = "import numpy, fastclf._compute.softmax as s; s.softmax_rows(numpy.eye(2))"
    settings = {"FASTCLF_CACHE_DIR": str(tmp_path), "FASTCLF_TARGET": "plain"}
    refusal = run_with(script, **settings, FASTCLF_NO_COMPILE="1").stderr
    assert "lacks the kernel fastclf._compute.softmax._normalise_rows" in refusal
    assert run_with(script, **settings).returncode == 0
    assert run_with(script, **settings, FASTCLF_NO_COMPILE="1").returncode == 0


def test_a_tier_leaves_the_hosts_numba_alone(tmp_path):
    script = """
import numba, numpy, llvmlite.binding as llvm, fastclf._compute.softmax as s
s.softmax_rows(numpy.eye(2))
own = numba.njit(lambda n: numpy.ones(n).sum())
is_native = own.targetctx.codegen().magic_tuple()[1] == llvm.get_host_cpu_name()
print(own(3), is_native, "ymm" in s._normalise_rows.inspect_asm(s._normalise_rows.signatures[0]))
"""
    done = run_with(script, FASTCLF_TARGET="plain", FASTCLF_CACHE_DIR=str(tmp_path))
    assert done.stdout.split() == ["3.0", "True", "False"], done.stderr
    assert "runs only 'plain'" in run_with(script, FASTCLF_TARGET="quantum").stderr


@pytest.mark.skipif(not cpu.IS_X86, reason="These are x86 models.")
def test_a_processors_name_brings_its_own_features():
    models = {"nehalem": 16, "sandybridge": 16, "haswell": 32, "znver3": 32, "skylake-avx512": 64}
    assert {name: cpu._tier_of_model(name, "").vector_bytes for name in models} == models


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
