"""What four models learn about irises. Writes to the current folder."""

from matplotlib import pyplot
from sklearn.datasets import load_iris

import fastclf
from fastclf import plot

iris = load_iris()
X, y, names = iris.data, iris.target_names[iris.target], iris.feature_names

tree = fastclf.DecisionTreeClassifier(random_state=0).fit(X, y)
plot.tree(tree, feature_names=names).figure.savefig("tree.png", dpi=80)

figure, axes = pyplot.subplots(2, 2, figsize=(11, 7), layout="constrained")
forest = fastclf.RandomForestClassifier(random_state=0).fit(X, y)
plot.feature_importances(forest, feature_names=names, ax=axes[0, 0]).set_title("Random forest")

logistic = fastclf.LogisticRegression().fit(X[:, :2], y)
plot.odds_ratios(logistic, feature_names=names[:2], ax=axes[0, 1]).set_title("Logistic regression")

sepals, species = X[y != "virginica", :2], y[y != "virginica"]
svm = fastclf.SVC(kernel="linear", C=10).fit(sepals, species)
plot.svm_margin(svm, sepals, species, feature_names=names[:2], ax=axes[1, 1])
axes[1, 1].set_title("Linear SVM")

network = fastclf.MLPClassifier(
    learning_rate_init=0.01, early_stopping=True, n_iter_no_change=80, random_state=0
)
plot.loss_curves(network.fit(X[:, :2], y), ax=axes[1, 0]).set_title("Neural network")
for ax in axes[:, 1]:
    ax.get_legend().set(loc="upper left", bbox_to_anchor=(1, 1))
figure.savefig("inside.png", dpi=80)
