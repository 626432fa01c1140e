"""Naive Bayes classifiers: the features are independent once the class is known."""

from fastclf.naive_bayes._bernoulli import BernoulliNB
from fastclf.naive_bayes._categorical import CategoricalNB
from fastclf.naive_bayes._gaussian import GaussianNB
from fastclf.naive_bayes._multinomial import MultinomialNB

__all__ = ["BernoulliNB", "CategoricalNB", "GaussianNB", "MultinomialNB"]
