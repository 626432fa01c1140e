"""The site's pages that are not under docs/: the README, the changelog and the API reference."""

import inspect
import pkgutil
from pathlib import Path

import griffe
from mkdocs.structure.files import File

import fastclf

ROOT = Path(__file__).parents[1]
REFERENCE = {
    "fastclf": [name for name, home in fastclf._FUNCTIONS.items() if home.startswith("_")],
    **{f"fastclf.{name}": getattr(fastclf, name).__all__ for name in sorted(fastclf._SUBPACKAGES)},
}


class RuntimeDocstrings(griffe.Extension):
    """Some estimators take their parameters' text from a sibling as they are imported."""

    def on_class_instance(self, *, cls, **_):
        if cls.name in fastclf._ESTIMATORS:
            cls.docstring.value = inspect.getdoc(pkgutil.resolve_name(cls.path))


def on_config(config):
    config.nav.insert(-1, {"API reference": [f"{module}.md" for module in REFERENCE]})


def on_files(files, config):
    for source, page in {"README.md": "index.md", "CHANGELOG.md": "CHANGELOG.md"}.items():
        text = (ROOT / source).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, page, content=text))
    for module, names in REFERENCE.items():
        entries = "".join(f"::: {module}.{name}\n" for name in names)
        files.append(File.generated(config, f"{module}.md", content=f"# {module}\n\n{entries}"))
