"""The disk cache of compiled kernels: one self-checking file per signature and processor.

Numba's own cache looks only at a function's file, so it serves stale code after a callee
changes, and its shared index does not survive truncation or racing processes.
"""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import re
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import base, caching, compiler, config, serialize, types

from fastclf._compute import cpu

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_PACKAGE = Path(__file__).parents[1]
# Parsing every module would add a tenth of a second to each start.
_IMPORT = re.compile(rb"^ *(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)
_FILE_NAME = re.compile(r"fastclf\.([\w.]+)\.\w+-(?:([0-9a-f]{12})-)?[0-9a-f]{12,24}(.*\.tmp)?")
_KEPT_SECONDS = 30 * 24 * 3600
_log = logging.getLogger("fastclf")


def cache_folder() -> Path:
    if chosen := os.environ.get("FASTCLF_CACHE_DIR"):
        return Path(chosen)
    if config.CACHE_DIR:
        return Path(config.CACHE_DIR, "fastclf")
    return platformdirs.user_cache_path("fastclf", appauthor=False)


@functools.cache
def _read_source(path: Path) -> tuple[bytes, list[Path]]:
    """A file's digest, and the files that it imports from fastclf or from its own folder."""
    source, modules = path.read_bytes(), []
    for parent, names, plain in _IMPORT.findall(source):
        modules += [parent or plain, *(parent + b"." + n for n in re.findall(rb"\w+", names))]
    imported: list[Path] = []
    for first, *rest in (module.decode().split(".") for module in modules):
        if first == "fastclf" or (first and _PACKAGE not in path.parents):
            stem = (_PACKAGE if first == "fastclf" else path.parent / first).joinpath(*rest)
            imported += filter(Path.is_file, [stem.with_suffix(".py"), stem / "__init__.py"])
    return hashlib.sha256(source).digest(), imported


@functools.cache
def _version(path: Path) -> str:
    """A digest of a file, of all that it imports, directly or not, and of the compiler."""
    found = [path]
    for source in found:
        found += {imported for imported in _read_source(source)[1] if imported not in found}
    tools = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
    return _digest(sorted(_read_source(source)[0] for source in found), tools)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def is_current(path: Path) -> bool:
    """Whether this version wrote that file of the cache, for whichever processor."""
    name = _FILE_NAME.fullmatch(path.name)
    if not name or name[3]:
        return False
    source = _PACKAGE.joinpath(*name[1].split(".")).with_suffix(".py")
    return source.is_file() and name[2] == _version(source)


@functools.cache
def _remove_old_versions(folder: Path) -> None:
    """Files are read whole, so a process that loses one only compiles it again."""
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):  # another process was first
            is_old = time.time() - path.stat().st_mtime > _KEPT_SECONDS
            if is_old and _FILE_NAME.fullmatch(path.name) and not is_current(path):
                path.unlink()


def read_entry(path: Path) -> tuple[object, ...] | None:
    """The parts of a compiled kernel, unless the file is absent or unusable."""
    try:
        stored = path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        _log.info("Cannot read the kernel cache: %s", error)
        return None
    checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if checksum != hashlib.sha256(payload).digest():
        _log.warning("%s is damaged, and will be compiled again.", path)
        return None
    return pickle.loads(payload)


def _describe(kind: types.Type) -> str:
    """A type's name with its field names, whose order the compiled code depends on."""
    if isinstance(kind, types.BaseTuple):
        return f"{kind}{getattr(kind, 'fields', '')}{[_describe(member) for member in kind]}"
    return str(kind)


class KernelCache(caching.NullCache):
    """Keyed by the kernel's module and its imports. A file that cannot be used is a miss."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        # Read at import, so that the key describes the code this process really holds.
        self._version = _version(Path(function.__code__.co_filename))

    def path(self, arguments: tuple[types.Type, ...]) -> Path:
        variant = _digest(
            [_describe(kind) for kind in arguments],
            (cpu.TRIPLE, cpu.NAME, sorted(cpu.FEATURES)),
            (config.BOUNDSCHECK, int(config.OPT), config.DEBUGINFO_DEFAULT),
        )
        return cache_folder() / f"{self._name}-{self._version}-{variant}"

    def load_overload(
        self, arguments: tuple[types.Type, ...], context: base.BaseContext
    ) -> compiler.CompileResult | None:
        parts = read_entry(self.path(arguments))
        # Kernels never allocate, so loading skips Numba's slow start of its runtime.
        return parts and compiler.CompileResult._rebuild(context, *parts)

    def save_overload(
        self, arguments: tuple[types.Type, ...], compiled: compiler.CompileResult
    ) -> None:
        if compiled.library.has_dynamic_globals:
            raise TypeError(
                f"{self._name} holds an address of this process; pass it as an argument"
            )
        payload, path = serialize.dumps(compiled._reduce()), self.path(arguments)
        draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}.tmp")
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            _remove_old_versions(path.parent)
        except OSError as error:
            _log.info("Cannot write the kernel cache: %s", error)
