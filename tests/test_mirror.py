"""scikit-learn's names in our modules. `python -m tests.test_mirror` rewrites the docs' table."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn

import fastclf

PAGE = Path(__file__).parents[1] / "docs" / "porting.md"
MODULES = sorted(fastclf._SUBPACKAGES - {"plot"})
_HEAD = "| Module | fastclf's own | scikit-learn's, handed on | `ImportError` |\n"


def table():
    lines = [_HEAD, "| --- | --- | --- | --- |\n"]
    for name in MODULES:
        module, handed_on, lacking = getattr(fastclf, name), [], []
        for other in importlib.import_module(f"sklearn.{name}").__all__:
            if other not in module.__all__ and not other.startswith(("Halving", "Iterative")):
                try:
                    getattr(module, other)
                    handed_on.append(other)
                except ImportError:
                    lacking.append(other)
        cells = (", ".join(sorted(names)) for names in (module.__all__, handed_on, lacking))
        lines.append(f"| `{name}` | {' | '.join(cells)} |\n")
    return "".join(lines)


@pytest.mark.skipif(not sklearn.__version__.startswith("1.9."), reason="the table is of 1.9")
def test_the_table_in_the_docs_is_current():
    assert PAGE.read_text("utf-8").endswith(table()), "run python -m tests.test_mirror"


def test_helpers_and_wrappers_are_scikit_learns_own():
    from fastclf.ensemble import VotingClassifier
    from fastclf.impute import SimpleImputer
    from fastclf.metrics import make_scorer
    from fastclf.model_selection import train_test_split

    for found in (VotingClassifier, SimpleImputer, make_scorer, train_test_split):
        assert found.__module__.startswith("sklearn.")


@pytest.mark.parametrize(
    ("module", "name"),
    [("svm", "SVR"), ("ensemble", "GradientBoostingClassifier"), ("neighbors", "KDTree")],
)
def test_a_model_that_we_lack_says_where_to_get_it(module, name):
    with pytest.raises(ImportError, match=f"from sklearn.{module} import {name}$"):
        exec(f"from fastclf.{module} import {name}")
    assert not hasattr(getattr(fastclf, module), "nonsense")


def test_nothing_is_imported_before_it_is_asked_for():
    program = "import sys, fastclf.ensemble, fastclf.svm; print('sklearn.ensemble' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text("utf-8").partition(_HEAD)[0] + table(), "utf-8")
