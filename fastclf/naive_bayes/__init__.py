"""Naive Bayes classifiers: the features are independent once the class is known."""

from fastclf._mirror import mirror as _mirror
from fastclf.naive_bayes._bernoulli import BernoulliNB
from fastclf.naive_bayes._categorical import CategoricalNB
from fastclf.naive_bayes._complement import ComplementNB
from fastclf.naive_bayes._gaussian import GaussianNB
from fastclf.naive_bayes._multinomial import MultinomialNB

__all__ = ["BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB"]
__getattr__ = _mirror(__name__)
