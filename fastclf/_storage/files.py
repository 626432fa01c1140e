"""Replacing a file in one step, without harm to what was there."""

import contextlib
import errno
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

_LONGEST_STEM = 50  # characters of up to 4 bytes, in a name of at most 255


def check_regular(path: str | os.PathLike[str], status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        code = errno.EISDIR if stat.S_ISDIR(status.st_mode) else errno.EINVAL
        reason = "A model needs a regular file, not a folder, pipe or device"
        raise OSError(code, reason, os.fspath(path))


def _replaceable(path: str | os.PathLike[str]) -> os.stat_result | None:
    """The status of the file, if there is one. A rename would not ask whether it may go."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    check_regular(path, status)
    if not (status.st_mode & 0o222 and os.access(path, os.W_OK)):
        reason = "The file is read-only; make it writable, or choose another name"
        raise PermissionError(errno.EACCES, reason, os.fspath(path))
    return status


def _copy_access(target: Path, old: os.stat_result, draft: Path) -> None:
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):  # only root may give a file away
                os.chown(draft, owner, group)
    shutil.copystat(target, draft)  # with any access control list
    if draft.stat().st_gid != old.st_gid:
        draft.chmod(old.st_mode & 0o707)  # those rights were another group's


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A draft to write, which takes the place of `path` if the block ends well."""
    old, target = _replaceable(path), Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: make the folder {target.parent} first.")
    draft = target.with_name(f"{target.name[:_LONGEST_STEM]}.{uuid.uuid4().hex[:12]}.draft")
    mode = 0o666 if old is None else 0o600  # never wider than the old file, even for a moment
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old is not None:
                _copy_access(target, old, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):  # it is gone, or never was
            draft.unlink()
