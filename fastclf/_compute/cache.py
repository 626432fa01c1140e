"""The disk cache of compiled kernels: one self-checking file per signature and processor.

Numba's own cache looks only at a function's file, so it serves stale code after a callee
changes, and its shared index does not survive truncation or racing processes.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, config, serialize, types

from fastclf._compute import cpu

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    if chosen := os.environ.get("FASTCLF_CACHE_DIR"):
        return Path(chosen)
    if config.CACHE_DIR:
        return Path(config.CACHE_DIR, "fastclf")
    return platformdirs.user_cache_path("fastclf", appauthor=False)


@functools.cache
def _folder_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*.py")):
        digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()


def _describe(kind: types.Type) -> str:
    """A type's name with its field names, whose order the compiled code depends on."""
    if isinstance(kind, types.BaseTuple):
        return f"{kind}{getattr(kind, 'fields', '')}{[_describe(member) for member in kind]}"
    return str(kind)


class KernelCache(caching.NullCache):
    """Keyed by every source file beside the kernel and in `_compute`. Any failure is a miss."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        # Read at import, so that the key describes the code this process really holds.
        folders = Path(function.__code__.co_filename).parent, Path(__file__).parent
        self._sources = [_folder_digest(folder) for folder in folders]

    def _path(self, arguments: tuple[types.Type, ...]) -> Path:
        key = (
            self._sources,
            [_describe(kind) for kind in arguments],
            (cpu.TRIPLE, cpu.NAME, sorted(cpu.FEATURES)),
            (sys.version, numba.__version__, llvmlite.__version__, np.__version__),
            (config.BOUNDSCHECK, int(config.OPT), config.DEBUGINFO_DEFAULT),
        )
        return (
            cache_folder() / f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}"
        )

    def load_overload(self, arguments: tuple[types.Type, ...], context: Any) -> Any:
        # Kernels never allocate, so loading skips Numba's slow start of its runtime.
        with contextlib.suppress(Exception):
            stored = self._path(arguments).read_bytes()
            checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(payload).digest():
                return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, arguments: tuple[types.Type, ...], compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            raise TypeError(
                f"{self._name} holds an address of this process; pass it as an argument"
            )
        with contextlib.suppress(Exception):
            payload = serialize.dumps(compiled._reduce())
            path = self._path(arguments)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
