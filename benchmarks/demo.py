"""Fit our estimators beside scikit-learn's, on digits and on sparse rows, or on a file."""

import argparse
import warnings
import zlib

from harness.clock import timed
from harness.generated import purchases
from sklearn.datasets import load_digits, load_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from sklearn_asvrg import LogisticRegressionCommDir, MLPClassifierASVRG


def objective(model, X, y):
    """For logistic regression what both minimise. The networks' penalties differ: the mean loss."""
    loss = log_loss(y, model.predict_proba(X), labels=model.classes_)
    return len(y) * loss + (model.coef_**2).sum() / 2 if hasattr(model, "coef_") else loss


def report(model, X_train, X_test, y_train, y_test):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        seconds, _ = timed(model.fit, X_train, y_train)
    converged = not any(warning.category is ConvergenceWarning for warning in caught)
    print(
        f"{type(model).__name__:26}{seconds:9.3f}{objective(model, X_train, y_train):14.7g}"
        f"{model.score(X_test, y_test):10.4f}{'' if converged else '  (did not converge)'}",
        flush=True,
    )


def compare(name, X, y, models):
    split = train_test_split(X, y, random_state=0)
    print(f"\n{name}: {X.shape[0]:,} rows, {X.shape[1]:,} columns, {len(set(y))} classes")
    print(f"{'':26}{'seconds':>9}{'objective':>14}{'accuracy':>10}")
    for model in models:
        report(model, *split)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a LIBSVM file of your own")
    file = parser.parse_args().file
    linear = [LogisticRegressionCommDir(), LogisticRegression()]
    networks = [MLPClassifierASVRG(random_state=0), MLPClassifier(random_state=0)]
    print("Each of our models comes before scikit-learn's, and all have their default settings.")
    print("A lower objective is better. The accuracy is on a held-out quarter of the rows.")
    if not file:
        compare("Images of digits", *load_digits(return_X_y=True), linear + networks)
        compare("A generated sparse log of purchases", *purchases(400_000), linear)
        return
    try:
        compare(file, *load_svmlight_file(file), linear + networks)
    except (EOFError, zlib.error) as error:
        raise SystemExit(f"{file}: the archive is cut off or damaged: {error}") from None
    except (OSError, OverflowError, ValueError) as error:
        raise SystemExit(f"{file}: {error}") from None


if __name__ == "__main__":
    main()
