"""Bring the packages' `kernels.signatures` up to date, after running the tests of what changed.

Adds each signature that is in the kernel cache for today's sources, and drops each that no longer
compiles. With --anew, only what is in the cache is kept: for use after the whole test suite has
run on an empty one.
"""

import itertools
import sys

from numba.core.errors import NumbaError

from fastclf._compute import cache, signatures


def cached_lines():
    for path in filter(cache.is_current, cache.cache_folder().iterdir()):
        if parts := cache.read_entry(path):
            _, _, _, signature, *_ = parts
            line = signatures.spell(path.name.partition("-")[0], signature.args)
            if "tests." not in line:
                yield line


def compiles(line):
    try:
        kernel, arguments = signatures.read(line)
        if not kernel.is_cached(arguments):
            kernel.precompile(arguments)
    except (AttributeError, ImportError, KeyError, NumbaError, TypeError, ValueError):
        print("dropped:", line)
        return False
    return True


if __name__ == "__main__":
    earlier = [] if "--anew" in sys.argv else signatures.declared()
    lines = sorted(filter(compiles, {*earlier, *cached_lines()}))
    for path in signatures.PACKAGE.glob(f"*/{signatures.FILE_NAME}"):
        path.unlink()
    for package, group in itertools.groupby(lines, lambda line: line.partition(".")[0]):
        text = "".join(f"{line}\n" for line in group)
        (signatures.PACKAGE / package / signatures.FILE_NAME).write_text(text, "ascii")
    print(len(lines), "signatures")
