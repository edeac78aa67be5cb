"""Data that needs no file: scikit-learn's own, and seeded sets that no constant was tuned on."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.signal import lfilter
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import scale


def _labels(margins, rng, signal=2):
    return (signal * scale(margins) + rng.logistic(size=len(margins)) > 0).astype(int)


def _zipf(n, size, rng):
    return ((n + 1) ** rng.random(size)).astype(np.int32) - 1


def _counts(columns, n_columns):
    """The matrix whose row i counts the entries of columns[i]."""
    starts = np.arange(0, columns.size + 1, columns.shape[1])
    X = sp.csr_matrix((np.ones(columns.size), columns.ravel(), starts), (len(columns), n_columns))
    X.sum_duplicates()
    return X


def purchases(n_rows=200_000):
    """A one-hot customer, product and shop, beside the logarithm of a price."""
    rng, sizes = np.random.default_rng(1), np.array([60_000, 8_000, 300])
    X = _counts(_zipf(sizes, (n_rows, 3), rng) + sizes.cumsum() - sizes, sizes.sum())
    X = sp.hstack([X, rng.normal(3, 1, (n_rows, 1))], format="csr")
    return X, _labels(X @ rng.standard_normal(X.shape[1]), rng)


def interactions(n_rows=130_000):
    """A click log of twelve one-hot fields. Each level has an effect, and four pairs of fields
    interact through the product of their levels' hidden tastes."""
    rng = np.random.default_rng(4)
    sizes = np.array([50_000, 20_000, 5000, 2000, 1000, 500, 200, 100, 50, 24, 10, 7])
    levels = _zipf(sizes, (n_rows, len(sizes)), rng) + sizes.cumsum() - sizes
    X, tastes = _counts(levels, sizes.sum()), rng.standard_normal((sizes.sum(), 4))
    pairs = np.einsum(
        "ijk,ijk->i", tastes[levels[:, [2, 3, 5, 7]]], tastes[levels[:, [9, 8, 6, 10]]]
    )
    return X, _labels(scale(X @ rng.standard_normal(X.shape[1])) + scale(pairs), rng)


def articles(n_rows=20_000, n_words=50_000, n_topics=6):
    """Tf-idf of 120 words, of which one in twelve is from the topic's own vocabulary."""
    rng = np.random.default_rng(2)
    y, words = rng.integers(n_topics, size=n_rows), _zipf(n_words, (n_rows, 120), rng)
    vocabularies = rng.integers(n_words, size=(n_topics, 2000))
    words[:, :10] = vocabularies[y[:, np.newaxis], rng.integers(2000, size=(n_rows, 10))]
    return TfidfTransformer().fit_transform(_counts(words, n_words)), y


def sensors(n_rows=10_000, n_columns=600):
    """Dense readings, each correlated 0.95 with the one before."""
    rng = np.random.default_rng(3)
    X = lfilter([1], [1, -0.95], rng.standard_normal((n_rows, n_columns)))
    return X, _labels(X @ rng.standard_normal(n_columns), rng, 4)


def iris_scaled():
    X, y = datasets.load_iris(return_X_y=True)
    return scale(X), y


classification = partial(datasets.make_classification, random_state=0)
GENERATED = {
    "purchases": purchases,
    "interactions": interactions,
    "articles": articles,
    "sensors": sensors,
    "clusters": partial(classification, 50_000, 100, n_informative=30, n_redundant=30, n_classes=5),
    "iris": partial(datasets.load_iris, return_X_y=True),
    "iris_scaled": iris_scaled,
    "cancer": partial(datasets.load_breast_cancer, return_X_y=True),
    "digits": partial(datasets.load_digits, return_X_y=True),
    "150x20": partial(classification, 150, 20),
    "150x500": partial(classification, 150, 500),
    "20000x20": partial(classification, 20_000, 20),
}
