"""A tree as indented text, and as if-then rules."""

from fastclf._estimator.parameters import FLAG, NONE, integer
from fastclf.tree._classifier import DecisionTreeClassifier
from fastclf.tree._conditions import Condition, Names, Wording


def export_text(
    decision_tree: DecisionTreeClassifier,
    *,
    feature_names: Names = None,
    class_names: Names = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """The tree as indented text, one line for each branch and leaf.

    Parameters
    ----------
    decision_tree : DecisionTreeClassifier
    feature_names, class_names : list of str, default=None
        By default, those of the fit.
    max_depth : int or None, default=10
        Deeper splits are left out.
    spacing : int, default=3
        The width of one level of indentation, less one.
    decimals : int, default=2
    show_weights : bool, default=False
        Give each leaf's weight in each class.
    """
    (NONE | integer(0)).check("max_depth", max_depth, "export_text")
    integer(1).check("spacing", spacing, "export_text")
    integer(0).check("decimals", decimals, "export_text")
    FLAG.check("show_weights", show_weights, "export_text")
    wording = Wording(decision_tree, feature_names, class_names, "feature_{}")
    last, number, lines = None if max_depth is None else max_depth + 1, f"{{:.{decimals}f}}", []
    depths = wording.tree.compute_node_depths()

    def write(depth: int, text: str) -> None:
        lines.append(f"{('|' + ' ' * spacing) * depth}|{'-' * spacing} {text}\n")

    for node, depth, _, condition in wording.descend(last):
        if condition is not None:
            write(depth - 1, wording.phrase(condition, number.format, above="> "))
        if wording.is_leaf(node):
            weights = ", ".join(map(number.format, wording.class_weights(node)))
            write(
                depth, f"weights: [{weights}] " * show_weights + f"class: {wording.verdict(node)}"
            )
        elif depth == last:
            rightmost = node
            while not wording.is_leaf(rightmost):
                rightmost = wording.tree.children_right[rightmost]
            write(depth, f"truncated branch of depth {depths[node : rightmost + 1].max() - depth}")
    return "".join(lines)


def export_rules(
    decision_tree: DecisionTreeClassifier,
    *,
    feature_names: Names = None,
    class_names: Names = None,
    max_depth: int | None = None,
    digits: int = 12,
) -> str:
    """One if-then rule for each leaf, with a single condition for each column that it needs.

    Each rule ends with its number of training rows and its class's share of their weight.

    Parameters
    ----------
    decision_tree : DecisionTreeClassifier
    feature_names, class_names : list of str, default=None
        By default, those of the fit.
    max_depth : int, default=None
        Treat the nodes at this depth as leaves.
    digits : int, default=12
        The significant digits of thresholds.
    """
    (NONE | integer(0)).check("max_depth", max_depth, "export_rules")
    integer(1).check("digits", digits, "export_rules")
    wording = Wording(decision_tree, feature_names, class_names, "feature_{}")
    tree, number, lines = wording.tree, f"{{:.{digits}g}}".format, []
    path: list[dict[int, Condition]] = [{}]  # at each depth, what is known of each feature

    def clause(condition: Condition) -> str:
        text = wording.phrase(condition, number)
        return f"({text})" if text.endswith(" or missing") else text

    for node, depth, _, condition in wording.descend(max_depth):
        if condition is not None:
            known = path[depth - 1]
            merged = known.get(condition.feature, condition) & condition
            path[depth:] = [{**known, condition.feature: merged}]
        if wording.is_leaf(node) or depth == max_depth:
            premise = " and ".join(map(clause, path[depth].values())) or "true"
            n_rows = int(tree.n_node_samples[node])
            support = f"{n_rows} row{'s' * (n_rows != 1)}, {tree.value[node].max():.1%}"
            lines.append(f"if {premise} then {wording.verdict(node)} [{support}]\n")
    return "".join(lines)
