import os
import subprocess
import sys

import pytest

import fastclf
from fastclf._cli.commands import main
from fastclf._cli.models import CLASSIFIERS


def test_the_race_reports_equal_accuracies(capsys):
    main(["race", "--models", "gaussian-nb", "categorical-nb", "qda"])
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if "x  " in line]
    assert len(lines) == 9
    assert all(float(ours) == pytest.approx(float(theirs), abs=0.01) for *_, ours, theirs in lines)


def test_the_race_has_a_sparse_problem_for_the_models_that_suit_it(capsys):
    main(["race", "--models", "complement-nb", "gaussian-nb"])
    _, _, line = capsys.readouterr().out.partition("Sparse")[2].splitlines()
    name, *_, ours, theirs = line.split()
    assert name == "complement-nb"
    assert ours == theirs
    assert float(ours) > 0.5  # of ten topics


def test_every_classifier_is_raced():
    raced = {model.name for model in CLASSIFIERS.values()}
    families = {model.module for model in CLASSIFIERS.values()}
    exported = {name for name, module in fastclf._ESTIMATORS.items() if module in families}
    assert exported - raced == {"ExtraTreeClassifier", "NearestNeighbors"}


def test_scaling_prints_fit_and_predict(capsys):
    main(["scaling", "--models", "tree", "--rows", "1e3", "300"])
    head, fit, predict = map(str.split, capsys.readouterr().out.splitlines())
    assert head == ["model", "300", "1,000", "exponent"]
    assert (fit[:2], predict[:2]) == (["tree", "fit"], ["tree", "predict"])


def test_bad_sizes_are_refused(capsys):
    with pytest.raises(SystemExit):
        main(["scaling", "--rows", "nan"])
    assert "between 100 and 1e8" in capsys.readouterr().err


def test_compiling_is_announced_once_and_info_names_the_cache(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "fastclf", *arguments]
        environment = os.environ | {"FASTCLF_CACHE_DIR": str(tmp_path), "FASTCLF_NO_COMPILE": "0"}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    study = "scaling", "--models", "multinomial-nb", "--rows", "100"
    assert run(*study).stderr.count("compiling fastclf.naive_bayes") == 1
    assert "compiling" not in run(*study).stderr
    assert str(tmp_path) in run("info").stdout
