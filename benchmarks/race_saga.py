"""Time to a relative gap of 1e-4: LogisticRegressionASVRG beside scikit-learn's SAGA, at C=1.

    python benchmarks/race_saga.py criteo urls

The rules are those of race_logistic.py. SAGA is stopped at --patience times our time.
"""

import argparse
from functools import partial

from datasets import load
from logistic_peers import estimator, objective, ours, scikit_learn
from race_logistic import run

ASVRG = partial(estimator, "sklearn_asvrg", "LogisticRegressionASVRG", random_state=0)
SAGA = partial(scikit_learn, solver="saga", random_state=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="+")
    parser.add_argument("--patience", type=float, default=5)
    args = parser.parse_args()
    for name in args.names:
        X, y = load(name)
        problem = name, 1.0, True, objective(X, y, 1.0, *ours(X, y, 1.0, True, 1e-10)), 1e-4
        mine = run(ASVRG, problem, 600)
        print(f"{name}: ours {mine:.2f} s, saga {run(SAGA, problem, args.patience * mine)} s")


if __name__ == "__main__":
    main()
