"""The model file: an uncompressed ZIP archive of `model.json` and NumPy arrays."""

import errno
import io
import json
import math
import os
import zipfile
from typing import IO, Any

import numpy as np
from sklearn.base import BaseEstimator

import fastclf
from fastclf._compute import Array
from fastclf._estimator import stored
from fastclf._storage.decode import Decoder
from fastclf._storage.encode import ARRAY_KINDS, Encoder
from fastclf._storage.files import check_regular, replacing

_MANIFEST = "model.json"


def save(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file that this and every later release can load.

    The file holds arrays and JSON, no pickle. It appears at `path` only once it is complete,
    with the permissions of the file that it replaces. A symbolic link is followed.

    Parameters
    ----------
    model : estimator
        A fitted fastclf estimator, alone or among scikit-learn's usual steps and wrappers.
    path : str or path-like
        The file to write or replace.

    Raises
    ------
    TypeError
        If the model holds your own function or class, or an unlisted one; use pickle for those.
    OSError
        If `path` is read-only, or a folder, pipe or device.
    """
    encoder = Encoder()
    manifest = {
        "format": "fastclf",
        "format_version": stored.FORMAT_VERSION,
        "written_by": fastclf.__version__,
        "model": encoder.encode_model(model),
    }
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(encoder.arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def _read_array(content: bytes) -> Array:
    """Unlike `np.load`, this allocates nothing on the header's word alone."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if is_fortran or dtype.kind not in ARRAY_KINDS or max(shape, default=0) > 2**40:
        raise ValueError(f"An array has an unsupported layout: {dtype}, {shape}.")
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError(f"An array's shape {shape} does not match its size.")
    values = np.frombuffer(content, dtype, offset=stream.tell())
    return values.reshape(shape).astype(dtype.newbyteorder("="))


def _read_model(file: IO[bytes]) -> BaseEstimator:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        is_compressed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
        claimed = sum(max(member.file_size, member.compress_size) for member in members)
        if is_compressed or claimed > os.fstat(file.fileno()).st_size:
            raise ValueError("Its members are compressed, or claim more bytes than it has.")
        manifest = json.loads(archive.read(_MANIFEST))
        if manifest["format"] != "fastclf":
            raise ValueError("It was not written by fastclf.save.")
        stored.check_version(manifest["format_version"])
        arrays = [_read_array(archive.read(f"{number}.npy")) for number in range(len(members) - 1)]
    return Decoder(arrays, manifest["format_version"]).decode_model(manifest["model"])


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote.

    No code from the file runs, and every shape and index is checked before a kernel sees it.

    Parameters
    ----------
    path : str or path-like
        The file to read.

    Returns
    -------
    estimator
        The fitted model.

    Raises
    ------
    ValueError
        If the file is truncated, altered, no model file, or from a newer release.
    """
    check_regular(path, os.stat(path))
    with open(path, "rb") as file:
        try:
            return _read_model(file)
        except (MemoryError, ImportError, Warning):
            raise  # no fault of the file's
        except ValueError as error:
            raise ValueError(f"Cannot load {path}. {error}") from error
        except Exception as error:  # a damaged file can make the readers raise anything
            # A damaged offset makes a seek invalid; other failures of the system are its own.
            if isinstance(error, OSError) and error.errno != errno.EINVAL:
                raise
            raise ValueError(
                f"Cannot load {path}: it is truncated, altered or not written by fastclf.save"
                f" ({type(error).__name__}: {error}). Restore it, or save the model again."
            ) from error
