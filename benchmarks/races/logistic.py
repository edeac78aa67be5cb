"""Logistic regression: the time from `fit` to the optimum, ours beside every peer.

python benchmarks races/logistic criteo urls --C 1 100
python benchmarks races/logistic a9a adult --intercept --l1-ratio 1 0.5
"""

from itertools import product

from harness.data import load

from .logistic_peers import Problem, eligible
from .to_gap import race, race_parser


def cases(args):
    for name in args.names:
        X, y = load(name)
        for p in map(Problem._make, product(args.C, [args.intercept], args.l1_ratio)):
            yield name, X, y, p, eligible(X, y, p)


def main():
    parser = race_parser(__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--l1-ratio", type=float, nargs="+", default=[0.0])
    parser.add_argument("--intercept", action="store_true")
    args = parser.parse_args()
    race("logistic", cases(args), args)
