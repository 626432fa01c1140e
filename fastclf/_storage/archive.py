"""The model file: an uncompressed ZIP archive of `model.json` and NumPy arrays."""

import io
import json
import math
import os
import uuid
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

import fastclf
from fastclf._compute import Array
from fastclf._estimator import stored
from fastclf._storage.decode import Decoder
from fastclf._storage.encode import ARRAY_KINDS, Encoder

_MANIFEST = "model.json"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file that this and every later release can load.

    The file holds arrays and JSON, no pickle. It appears at `path` only once it is complete.

    Parameters
    ----------
    model : estimator
        A fitted fastclf estimator or wrapper, or a `Pipeline` of such steps.
    path : str or path-like
        The file to write or replace.

    Raises
    ------
    TypeError
        If the model holds a function or another library's estimator; use pickle for those.
    """
    encoder = Encoder()
    manifest = {
        "format": "fastclf",
        "format_version": stored.FORMAT_VERSION,
        "written_by": fastclf.__version__,
        "model": encoder.encode_model(model),
    }
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: make the folder {target.parent} first.")
    try:
        with draft.open("xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
                for number, array in enumerate(encoder.arrays):
                    with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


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


def _read_model(file: IO[bytes]) -> Any:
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
    with open(path, "rb") as file:
        try:
            return _read_model(file)
        except ValueError as error:
            raise ValueError(f"Cannot load {path}. {error}") from error
        except Exception as error:  # a damaged file can make the readers raise anything
            raise ValueError(
                f"Cannot load {path}: it is truncated, altered or not written by fastclf.save"
                f" ({type(error).__name__}: {error}). Restore it, or save the model again."
            ) from error
