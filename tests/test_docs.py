"""The examples in the README, the pages and the docstrings run."""

import doctest
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import fastclf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
EXAMPLES = {page.name: _BLOCK.findall(page.read_text("utf-8")) for page in PAGES}
PUBLIC = {
    name: getattr(package, name)
    for package in [fastclf, *(getattr(fastclf, name) for name in sorted(fastclf._SUBPACKAGES))]
    for name in package.__all__
}


@pytest.mark.parametrize("page", [page for page, blocks in EXAMPLES.items() if blocks])
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    if page == "architecture.md":  # it adds a loss, for which no kernel can be declared
        monkeypatch.setenv("FASTCLF_NO_COMPILE", "0")
    namespace = {"__name__": "example"}
    for block in EXAMPLES[page]:
        exec(compile(block, page, "exec"), namespace)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#\s]+)", _BLOCK.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_are_documented_with_true_examples(name):
    assert PUBLIC[name].__doc__
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for example in doctest.DocTestFinder(recurse=False).find(PUBLIC[name], name, globs={}):
        assert runner.run(example).failed == 0
