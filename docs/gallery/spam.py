"""A spam filter whose threshold spares wanted mail. Writes to the current folder."""

import numpy as np
from matplotlib import pyplot
from scipy import sparse

from fastclf import MultinomialNB, metrics, plot

# Simulated word counts: both kinds of mail draw on one vocabulary, at different rates.
random = np.random.default_rng(0)
n_messages, n_words = 12_000, 500
rates = np.exp(random.normal(0, 0.35, (2, n_words))) / np.arange(10, n_words + 10)
rates /= rates.sum(axis=1, keepdims=True)
is_spam = random.random(n_messages) < 0.4
lengths = random.integers(10, 80, n_messages)
counts = sparse.csr_array(random.multinomial(lengths, rates[is_spam.astype(int)]))
labels = np.where(is_spam, "spam", "ham")

# The model, the threshold and the verdict each get rows of their own.
train, tune, test = np.split(np.arange(n_messages), 3)
model = MultinomialNB().fit(counts[train], labels[train])
proba = model.predict_proba(counts)[:, 1]
threshold = metrics.threshold_for_fpr(labels[tune], proba[tune], 0.01, pos_label="spam")

actual, proba = labels[test], proba[test]
for cut in (0.5, threshold):
    predicted = np.where(proba >= cut, "spam", "ham")
    caught = metrics.recall_score(actual, predicted, pos_label="spam")
    lost = metrics.false_positive_rate(actual, predicted, pos_label="spam")
    print(f"threshold {cut:.3f}: {caught:.1%} of spam caught, {lost:.1%} of ham lost")

figure, axes = pyplot.subplots(2, 2, figsize=(9, 7), layout="constrained")
plot.score_histogram(actual, proba, threshold=threshold, pos_label="spam", ax=axes[0, 0])
axes[0, 0].set(xlabel="predicted probability of spam", yscale="log")
plot.roc(actual, proba, threshold=threshold, pos_label="spam", ax=axes[0, 1])
plot.confusion_matrix(actual, predicted, ax=axes[1, 0])
plot.calibration(actual, proba, pos_label="spam", ax=axes[1, 1])
figure.savefig("spam.png", dpi=80)
