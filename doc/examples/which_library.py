"""Tell from a sentence of documentation whether it is scikit-learn's, SciPy's or NumPy's.

The texts are the docstrings of the installed libraries, so nothing is downloaded. Word pairs make
the rows wide and sparse, and a parallel search chooses the vectoriser's and the model's settings.
"""

import inspect

import numpy.linalg
import scipy.signal
import sklearn.metrics
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

from sklearn_asvrg import LogisticRegressionCommDir

sentences = {
    " ".join(sentence.split()): module.__name__
    for module in (numpy.linalg, scipy.signal, sklearn.metrics)
    for _, function in inspect.getmembers(module, callable)
    for sentence in (function.__doc__ or "").split(".\n")
    if len(sentence.split()) >= 8
}
train, test, y_train, y_test = train_test_split(
    list(sentences), list(sentences.values()), random_state=0
)

pipeline = Pipeline([("words", TfidfVectorizer()), ("model", LogisticRegressionCommDir())])
grid = {"words__ngram_range": [(1, 1), (1, 2)], "model__C": [1, 100]}
search = GridSearchCV(pipeline, grid, cv=3, n_jobs=-1).fit(train, y_train)

score = search.score(test, y_test)
print(f"{len(train)} sentences, {search.best_params_}, held-out accuracy {score:.3f}")
for sentence in ["The filter removes high frequencies", "Each label is weighted by its support"]:
    print(f"{sentence}: {search.predict([sentence])[0]}")
