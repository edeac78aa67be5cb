"""Select the words that tell SciPy's documentation from scikit-learn's, and plot their path.

The texts are the docstrings of the installed libraries, so nothing is downloaded.
"""

import inspect

import matplotlib.pyplot as plt
import numpy as np
import scipy.signal
import sklearn.metrics
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import train_test_split

from sklearn_asvrg import LogisticRegressionCommDir, LogisticRegressionCommDirCV, PathDisplay

texts, libraries = zip(
    *(
        (text[start : start + 400], module.__name__)
        for module in (scipy.signal, sklearn.metrics)
        for text in (f.__doc__ or "" for _, f in inspect.getmembers(module, callable))
        for start in range(0, len(text) - 400, 400)
    ),
    strict=True,
)
X = (words := CountVectorizer(binary=True)).fit_transform(texts)
train, test, y_train, y_test = train_test_split(X, libraries, random_state=0)

search = LogisticRegressionCommDirCV(Cs=np.logspace(-2, 0.5, 12), l1_ratio=1).fit(train, y_train)
score, selected = search.score(test, y_test), np.flatnonzero(search.coef_)
print(f"{len(selected)} of {X.shape[1]} words give a held-out accuracy of {score:.3f}")

path = LogisticRegressionCommDir(l1_ratio=1).path(train, y_train, eps=0.01)
PathDisplay.from_path(path, feature_names=words.get_feature_names_out(), n_named=6)
plt.axvline(search.C_, linestyle=":")
plt.savefig("word_path.png")
