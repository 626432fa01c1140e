"""Run scikit-learn's installed tests on our classes and metrics.

    python .ci/sklearn_suite.py sklearn.tree.tests.test_tree [pytest options]

A test counts for each of our names that it used. The wording of messages is not compared.
Many fail by design, since they reach for private attributes or expect a listed difference, so the
output is for reading and not a gate.
"""

import collections
import functools
import importlib
import inspect
import os
import sys

import pytest

import fastclf
from fastclf._estimator.base import Estimator
from fastclf._estimator.stored import exported_name

PACKAGES = fastclf._SUBPACKAGES - {"plot"}


def without_wording(expectation):
    """Our messages are our own, and a test that stopped at one would check nothing after it."""
    return lambda *args, match=None, **kwargs: expectation(*args, **kwargs)


class Substitution:
    def __init__(self, modules):
        self.used, self.own = set(), set()
        self.counts = collections.defaultdict(collections.Counter)
        self.failures = []
        # All are imported first, since some build on the classes of others.
        packages = {name: importlib.import_module(f"sklearn.{name}") for name in PACKAGES}
        for name, theirs in packages.items():
            if any(name in module for module in modules):
                self.substitute(getattr(fastclf, name), theirs)
        # Every `fit` and `partial_fit` begins with this.
        Estimator._check_parameters = self.noting(Estimator._check_parameters)

    def noting(self, function, name=None):
        @functools.wraps(function)
        def noted(*args, **kwargs):
            self.used.add(name or exported_name(type(args[0])))
            return function(*args, **kwargs)

        return noted

    def substitute(self, ours, theirs):
        for name in set(ours.__all__) & set(dir(theirs)) - {"plot_tree"}:  # which calls theirs
            replacement = getattr(ours, name)
            if not inspect.isclass(replacement):
                replacement = self.noting(replacement, name)
            # Some tests import from the defining module, such as `sklearn.metrics.pairwise`.
            home = getattr(theirs, name).__module__
            if not home.rpartition(".")[2].startswith("_"):
                setattr(sys.modules[home], name, replacement)
            setattr(theirs, name, replacement)
            self.own.add(name)

    def pytest_runtest_setup(self):
        self.used = set()

    def pytest_runtest_logreport(self, report):
        if report.when != "call" or report.skipped:
            return
        names = sorted(self.used & self.own)
        for name in names:
            self.counts[name][report.outcome] += 1
        if report.failed:
            reason = " ".join(report.longrepr.reprcrash.message.split())[:200]
            self.failures.append(f"{report.head_line} ({', '.join(names)}): {reason}")

    def pytest_terminal_summary(self, terminalreporter):
        for failure in self.failures:
            terminalreporter.write_line(f"FAILED {failure}")
        for name, count in sorted(self.counts.items()):
            terminalreporter.write_line(f"{name}: {count['passed']} of {count.total()} pass")


if __name__ == "__main__":
    pytest.raises, pytest.warns = without_wording(pytest.raises), without_wording(pytest.warns)
    options = ["--pyargs", "-q", "--tb=no", "-rN", "-p", "no:cacheprovider", "-c", os.devnull]
    modules = [argument for argument in sys.argv[1:] if argument.startswith("sklearn.")]
    sys.exit(pytest.main([*options, *sys.argv[1:]], plugins=[Substitution(modules)]))
