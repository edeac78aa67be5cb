"""Time to a relative gap of 1e-4: LogisticRegressionASVRG beside scikit-learn's SAGA, at C=1.

    python benchmarks/race_saga.py criteo urls

Ours is one default fit, timed up to the epoch that reaches the gap. SAGA gets the epochs that take
--patience times as long, and then ever fewer for as long as it still arrives.
"""

import argparse
import time
import warnings

from datasets import load
from logistic_peers import objective, ours
from sklearn.linear_model import LogisticRegression

from sklearn_asvrg import LogisticRegressionASVRG

GAP = 1e-4
TRIAL_EPOCHS, FEWER = 10, 0.8


def race(name, patience):
    X, y = load(name)
    optimum = objective(X, y, 1.0, *ours(X, y, 1.0, True, 1e-10))
    history = LogisticRegressionASVRG(random_state=0).fit(X, y).history_
    gaps, seconds = history["objective"] / optimum - 1, history["seconds"]
    mine = seconds[gaps <= GAP][0]
    print(f"{name}: ours {mine:.1f} s; it stops after {seconds[-1]:.1f} s, at {gaps[-1]:.0e}")

    def saga(epochs):
        model = LogisticRegression(solver="saga", tol=0, max_iter=epochs, random_state=0)
        start = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start
        return seconds, objective(X, y, 1.0, model.coef_, model.intercept_) / optimum - 1

    epochs = 1 + int(TRIAL_EPOCHS * patience * mine / saga(TRIAL_EPOCHS)[0])
    while epochs:
        seconds, gap = saga(epochs)
        print(f"{name}: SAGA at {gap:.0e} after {seconds:.1f} s, {seconds / mine:.1f} times ours")
        epochs = int(FEWER * epochs) if gap <= GAP else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="+")
    parser.add_argument("--patience", type=float, default=5)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in args.names:
        race(name, args.patience)


if __name__ == "__main__":
    main()
