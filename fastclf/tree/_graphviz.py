"""A tree as a drawing: in Graphviz's DOT language, or by scikit-learn's `plot_tree`."""

import colorsys
import html
import os
from collections import defaultdict
from pathlib import Path
from typing import TextIO

import numpy as np

from fastclf._compute import Array
from fastclf._estimator.parameters import NONE, instance, integer, one_of
from fastclf.tree._classifier import DecisionTreeClassifier
from fastclf.tree._conditions import Names, Wording


def _quoted(*lines: str) -> str:
    # Graphviz reads HTML entities even in plain strings.
    escapes = str.maketrans(
        {"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n", "\r": "", "\0": ""}
    )
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'


def _marked_up(*lines: str) -> str:
    texts = (html.escape(line).replace("\\", "\\\\").replace(" &lt;= ", " &le; ") for line in lines)
    return f"<{'<br/>'.join(texts)}>"


def _fill(shares: Array) -> str:
    """The leading class's hue, the paler the closer the runner-up."""
    second, first = np.sort(np.append(shares, 0))[-2:]
    hue = (25 / 360 + int(np.argmax(shares)) / len(shares)) % 1
    strength = (first - second) / (1 - second)
    channels = (1 - strength * (1 - full) for full in colorsys.hsv_to_rgb(hue, 0.75, 0.9))
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def export_graphviz(
    decision_tree: DecisionTreeClassifier,
    out_file: str | os.PathLike[str] | TextIO | None = None,
    *,
    max_depth: int | None = None,
    feature_names: Names = None,
    class_names: Names | bool = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
) -> str | None:
    """The tree as DOT source, which `dot -Tsvg` turns into a drawing.

    Parameters
    ----------
    decision_tree : DecisionTreeClassifier
    out_file : path or text file, default=None
        Where to write. Without it, the source is returned.
    max_depth : int, default=None
        Deeper nodes are left out.
    feature_names : list of str, default=None
        By default, those of the fit.
    class_names : list of str or True, default=None
        Name each node's heaviest class; True takes the labels of the fit.
    label : {"all", "root", "none"}, default="all"
        The nodes in which figures have captions.
    filled, rounded : bool, default=False
        Colour the boxes by class and purity; round their corners.
    leaves_parallel, rotate : bool, default=False
        Line up the leaves; draw from left to right.
    impurity : bool, default=True
    node_ids : bool, default=False
    proportion : bool, default=False
        Give shares in place of counts and weights.
    special_characters : bool, default=False
        Write the sign for "at most" as one character.
    precision : int, default=3
        Decimal places.
    fontname : str, default="helvetica"
    """
    (NONE | integer(0)).check("max_depth", max_depth, "export_graphviz")
    one_of("all", "root", "none").check("label", label, "export_graphviz")
    integer(0).check("precision", precision, "export_graphviz")
    instance(str, "a string").check("fontname", fontname, "export_graphviz")
    names_classes = class_names is not None
    if isinstance(class_names, bool | np.bool_):
        names_classes, class_names = bool(class_names), None
    wording = Wording(decision_tree, feature_names, class_names, "x[{}]")
    tree, criterion = wording.tree, "entropy" if decision_tree._is_entropy else "gini"

    def number(value: float) -> str:
        return str(round(float(value), min(precision, 330)))

    def lines_of(node: int) -> list[str]:
        def captioned(caption: str, text: object) -> str:
            return caption * (label == "all" or (label == "root" and node == 0)) + str(text)

        rows = tree.n_node_samples[node]
        values = tree.value[node, 0] if proportion else wording.class_weights(node)
        cells = [
            number(value) if proportion else number(value).removesuffix(".0") for value in values
        ]
        lines = [captioned("node ", f"#{node}")] if node_ids else []
        if not wording.is_leaf(node):
            lines.append(wording.phrase(wording.branches(node)[0][1], number))
        if impurity:
            lines.append(captioned(f"{criterion} = ", number(tree.impurity[node])))
        share = f"{rows / tree.n_node_samples[0]:.1%}"
        lines.append(captioned("samples = ", share if proportion else rows))
        lines.append(captioned("value = ", f"[{', '.join(cells)}]"))
        return [*lines, captioned("class = ", wording.verdict(node))] if names_classes else lines

    styles = ", ".join(["filled"] * bool(filled) + ["rounded"] * bool(rounded))
    style, font = f', style="{styles}", color="black"' * bool(styles), _quoted(fontname)
    statements = [f"node [shape=box{style}, fontname={font}]", f"edge [fontname={font}]"]
    statements += ["graph [ranksep=equally, splines=polyline]"] * bool(leaves_parallel)
    statements += ["rankdir=LR"] * bool(rotate)
    last, ranks = None if max_depth is None else max_depth + 1, defaultdict(list)
    for node, depth, parent, _ in wording.descend(last):
        lines = ["(...)"] if depth == last else lines_of(node)
        colour = "#C0C0C0" if depth == last else _fill(tree.value[node, 0])
        text = (_marked_up if special_characters else _quoted)(*lines)
        statements.append(f"{node} [label={text}" + f', fillcolor="{colour}"' * bool(filled) + "]")
        ranks[-1 if depth == last or wording.is_leaf(node) else depth].append(str(node))
        if parent == 0:
            angle = 45 if (node == 1) != bool(rotate) else -45
            caption = f'labeldistance=2.5, labelangle={angle}, headlabel="{node == 1}"'
            statements.append(f"0 -> {node} [{caption}]")
        elif parent > 0:
            statements.append(f"{parent} -> {node}")
    if leaves_parallel:
        statements += [f"{{rank=same ; {'; '.join(nodes)}}}" for nodes in ranks.values()]
    source = "digraph Tree {\n" + "".join(f"{statement} ;\n" for statement in statements) + "}"
    if out_file is None:
        return source
    if isinstance(out_file, str | os.PathLike):
        Path(out_file).write_text(source, encoding="utf-8")
    else:
        out_file.write(source)
    return None


def plot_tree(decision_tree: DecisionTreeClassifier, **options: object) -> list[object]:
    """scikit-learn's `plot_tree`, with its options. `fastclf.plot.tree` also draws categories."""
    from sklearn import tree

    is_ours = isinstance(decision_tree, DecisionTreeClassifier)
    return tree.plot_tree(decision_tree.to_sklearn() if is_ours else decision_tree, **options)
