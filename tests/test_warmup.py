import importlib
import os
import subprocess
import sys

import numpy as np
from numba import typeof

from fastclf._compute import signatures, sorting
from fastclf._compute.jit import Kernel
from fastclf._data import Csr


def test_a_signature_is_read_as_it_was_spelt():
    rows = Csr(np.ones(1, np.float32), np.zeros(1, np.int32), np.arange(2), 1)
    arguments = tuple(map(typeof, [rows, None, (1, 2), (0.5, np.eye(2, dtype=bool)), True, ()]))
    line = signatures.spell("fastclf._compute.sorting.sort", arguments)
    assert signatures.read(line) == (sorting.sort, arguments)


def test_nothing_is_left_to_compile_after_warmup_in_two_processes(tmp_path):
    warmup = """
import fastclf._cli.warmup as warmup
warmup._BATCH = 1
warmup.signatures.declared = lambda: [
    f"_data.checks._has_nonfinite({dtype}[1], int64, int64, bool)"
    for dtype in ("float32", "float64") * 2
]
warmup.warmup(verbose=0, n_jobs=2)
"""
    use = """
import numpy as np
from fastclf._data import Dense, checks
for dtype in (np.float32, np.float64):
    checks.check_finite(Dense(np.eye(2, dtype=dtype)))
"""
    settings = {**os.environ, "FASTCLF_CACHE_DIR": str(tmp_path), "FASTCLF_NO_COMPILE": "1"}
    for program in (warmup, use):
        subprocess.run([sys.executable, "-c", program], env=settings, check=True)
    assert len(list(tmp_path.iterdir())) == 2


def test_every_kernel_is_declared():
    declared = {signatures.read(line)[0] for line in signatures.declared()}
    for path in signatures.PACKAGE.rglob("*.py"):
        if "fastclf._compute.jit import" in path.read_text("utf-8"):
            parts = path.relative_to(signatures.PACKAGE.parent).with_suffix("").parts
            members = vars(importlib.import_module(".".join(parts))).values()
            assert {member for member in members if isinstance(member, Kernel)} <= declared
