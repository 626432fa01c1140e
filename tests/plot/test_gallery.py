import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

DOCS = Path(__file__).parents[2] / "docs"
SCRIPTS = sorted((DOCS / "gallery").glob("*.py"))
SECTIONS = (DOCS / "gallery.md").read_text(encoding="utf-8").split("\n## ")
PRINTED = {"digits.py": ["diverged", "settles", "stalls"], "spam.py": ["of ham lost"]}


@pytest.mark.parametrize("name", [script.name for script in SCRIPTS])
def test_each_script_draws_the_pictures_of_its_section(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(DOCS / "gallery" / name))
    (section,) = (text for text in SECTIONS if f"(gallery/{name})" in text)
    shown = set(re.findall(r"\(gallery/([\w-]+\.png)\)", section))
    assert shown and {picture.name for picture in tmp_path.iterdir()} == shown
    for picture in shown:
        assert pyplot.imread(tmp_path / picture)[..., :3].std() > 0.05
        assert (DOCS / "gallery" / picture).is_file()
    printed = capsys.readouterr().out
    assert all(phrase in printed for phrase in PRINTED.get(name, ()))
