"""Run scikit-learn's installed tests on our classes and metrics.

    python .ci/sklearn_suite.py sklearn.tree.tests.test_tree [pytest options]

Only tests that used something of ours count. Many of those fail by design, since they reach for
private attributes or expect a listed difference, so the output is for reading and not a gate.
"""

import collections
import functools
import importlib
import inspect
import os
import sys

import pytest

import fastclf

PACKAGES = fastclf._SUBPACKAGES - {"plot"}


class Substitution:
    def __init__(self, modules):
        self.used = False
        self.counts = collections.Counter()
        # All are imported first, since some build on the classes of others.
        packages = {name: importlib.import_module(f"sklearn.{name}") for name in PACKAGES}
        for name, theirs in packages.items():
            if any(name in module for module in modules):
                self.substitute(getattr(fastclf, name), theirs)

    def noting(self, function):
        @functools.wraps(function)
        def noted(*args, **kwargs):
            self.used = True
            return function(*args, **kwargs)

        return noted

    def substitute(self, ours, theirs):
        for name in set(ours.__all__) & set(dir(theirs)):
            replacement = getattr(ours, name)
            if inspect.isclass(replacement):
                replacement.fit = self.noting(replacement.fit)
                if "partial_fit" in vars(replacement) and name.endswith("NB"):
                    replacement.partial_fit = self.noting(replacement.partial_fit)
            else:
                replacement = self.noting(replacement)
            # Some tests import from the defining module, such as `sklearn.metrics.pairwise`.
            home = getattr(theirs, name).__module__
            if not home.rpartition(".")[2].startswith("_"):
                setattr(sys.modules[home], name, replacement)
            setattr(theirs, name, replacement)

    def pytest_runtest_setup(self):
        self.used = False

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and (self.used or report.failed):
            self.counts[report.outcome] += 1

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.write_line(f"tests that reached fastclf: {dict(self.counts)}")


if __name__ == "__main__":
    options = ["--pyargs", "-q", "--tb=line", "-p", "no:cacheprovider", "-c", os.devnull]
    modules = [argument for argument in sys.argv[1:] if argument.startswith("sklearn.")]
    sys.exit(pytest.main([*options, *sys.argv[1:]], plugins=[Substitution(modules)]))
