"""Many labels in one fit, beside one fit of ours for each, and scikit-learn's one against the rest.

    python benchmarks races/labels clinc150 news20 [--tfidf]

Dense data has a label for each class. On sparse data, 200 fairly common columns become the labels.
"""

from functools import partial

import numpy as np
import scipy.sparse as sp
from harness.clock import THREADS, in_turns
from harness.data import load
from harness.results import Results, make_parser, summarise
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from sklearn_asvrg import LogisticRegressionCommDir


def rows_of(name, n_labels, tfidf):
    X, y = load(name)
    if not sp.issparse(X):
        return X, (y[:, np.newaxis] == np.unique(y)[:n_labels]).astype(int)
    order = np.argsort(-X.getnnz(axis=0), kind="stable")
    labels = order[min(500, len(order) // 2) :][:n_labels]
    X, Y = X[:, np.setdiff1d(order, labels)], (X[:, labels] > 0).toarray().astype(int)
    return TfidfTransformer().fit_transform(X) if tfidf else X, Y


def race(X, Y):
    def fit(y):
        return LogisticRegressionCommDir(n_jobs=THREADS).fit(X, y)

    stock = OneVsRestClassifier(LogisticRegression(), n_jobs=THREADS)
    entrants = [partial(fit, Y), lambda: list(map(fit, Y.T)), partial(stock.fit, X, Y)]
    (ours, apart, theirs), (model, singles, _) = in_turns(entrants, 2)
    expected = np.transpose([single.predict_proba(X[:200])[:, 1] for single in singles])
    difference = abs(model.predict_proba(X[:200]) - expected).max()
    return {"ours": ours, "apart": apart, "theirs": theirs, "difference": difference}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--labels", type=int, default=200, help="at most")
    parser.add_argument("--tfidf", action="store_true", help="weigh sparse columns so")
    args = parser.parse_args()
    results, rows = Results("labels", args.save), []
    for name in args.names:
        X, Y = rows_of(name, args.labels, args.tfidf)
        key = {"data": name, "tfidf": args.tfidf}
        rows.append(results.add(key, labels=Y.shape[1], **race(X, Y)))
    summarise([row["apart"] / row["ours"] for row in rows])
