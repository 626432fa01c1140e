"""Every family's decision surface on four small data sets. Writes to the current folder."""

from sklearn.datasets import load_iris, make_blobs, make_circles, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler

import fastclf
from fastclf import plot


def scaled(model):
    return make_pipeline(StandardScaler(), model)


models = {
    "Decision tree": fastclf.DecisionTreeClassifier(max_depth=5, random_state=0),
    "Random forest": fastclf.RandomForestClassifier(max_depth=5, random_state=0),
    "5 nearest neighbours": scaled(fastclf.KNeighborsClassifier()),
    "Neural network": scaled(
        fastclf.MLPClassifier(30, alpha=0.1, learning_rate_init=0.02, max_iter=1000, random_state=0)
    ),
    "Logistic regression": fastclf.LogisticRegression(),
    "Linear SVM": scaled(fastclf.SVC(kernel="linear")),
    "Cubic SVM": scaled(fastclf.SVC(kernel="poly", coef0=1)),
    "RBF SVM": scaled(fastclf.SVC()),
    "Gaussian naive Bayes": fastclf.GaussianNB(),
    "Naive Bayes on 8 bins": make_pipeline(
        KBinsDiscretizer(8, encode="ordinal", strategy="uniform"), fastclf.CategoricalNB()
    ),
    "Linear discriminant": fastclf.LinearDiscriminantAnalysis(),
    "Quadratic discriminant": fastclf.QuadraticDiscriminantAnalysis(),
}

iris = load_iris()
data = {
    "iris": (iris.data[:, :2], iris.target_names[iris.target]),
    "moons": make_moons(200, noise=0.3, random_state=0),
    "circles": make_circles(200, noise=0.2, factor=0.5, random_state=0),
    "separable": make_blobs(200, centers=[[-2, -1.5], [2, 1.5]], cluster_std=0.7, random_state=1),
}

for name, (X, y) in data.items():
    axis_names = iris.feature_names[:2] if name == "iris" else ["x", "y"]
    panels = plot.decision_surfaces(models, X, y, feature_names=axis_names)
    panels[0].figure.savefig(f"surfaces-{name}.png", dpi=80)
