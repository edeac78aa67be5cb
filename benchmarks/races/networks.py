"""Time for an untuned network of 100 hidden units to reach a goal, ours beside its peers.

    python benchmarks races/networks mnist cifar10_sample
    python benchmarks races/networks news20 criteo --seeds 0 --entrants ours pytorch

Everyone has float32 data and default settings (PyTorch: fused Adam as scikit-learn sets it). A
peer's clock stops while it is scored between epochs; ours times a whole fit for each number of
epochs. On sparse data the goal is within 1% of each peer's least held-out log-loss, and our
default architecture races too. Columns that no training row holds are dropped first, which only
helps the peers.
"""

from functools import partial
from itertools import count, islice

import numpy as np
import scipy.sparse as sp
import sklearn
from harness.clock import LONG_SECONDS, THREADS, settle, timed
from harness.data import split
from harness.results import Results, make_parser
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier

from sklearn_asvrg import MLPClassifierASVRG

GOALS = {"mnist": (0.975, 0.015), "cifar10_sample": (0.40, 1.55)}  # test accuracy, training loss
MAX_EPOCHS, OUR_MAX_EPOCHS, SPARSE_EPOCHS = 60, 8, 12


def ours(X, y, seed, hidden=(100,)):
    """Each entrant yields its seconds so far and its predict_proba, after each epoch."""
    guard = "auto" if sp.issparse(X) else False  # The dense goals include a training loss.
    for epochs in range(1, OUR_MAX_EPOCHS + 1):
        settings = {"random_state": seed, "early_stopping": guard, "n_jobs": THREADS}
        seconds, model = timed(MLPClassifierASVRG(hidden, max_iter=epochs, **settings).fit, X, y)
        yield seconds, model.predict_proba


def clocked(run_epoch, predict):
    seconds = 0
    for _ in count():
        seconds += timed(run_epoch)[0]
        yield seconds, predict


def scikit_learn(X, y, seed):
    model = MLPClassifier(random_state=np.random.RandomState(seed))
    classes = np.unique(y)

    def run_epoch():
        with sklearn.config_context(assume_finite=True):  # One fit would check X only once.
            model.partial_fit(X, y, classes=classes)

    return clocked(run_epoch, model.predict_proba)


def pytorch_sparse(X, y, seed):
    """The first layer is an EmbeddingBag, whose gradients and Adam steps are sparse."""
    import torch
    from torch import nn

    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    torch.set_num_threads(THREADS)
    bag, labels = nn.EmbeddingBag(X.shape[1], 100, mode="sum", sparse=True), torch.from_numpy(y)
    nn.init.xavier_uniform_(bag.weight)  # The default, N(0, 1), ends at a far higher loss.
    bias, last = nn.Parameter(torch.zeros(100)), nn.Linear(100, int(y.max()) + 1)
    adams = torch.optim.SparseAdam(bag.parameters()), torch.optim.Adam([bias, *last.parameters()])

    def network(X):
        arrays = map(torch.from_numpy, (X.indices, X.indptr[:-1], X.data))
        return last((bag(*arrays) + bias).relu())

    def run_epoch():
        for batch in torch.randperm(len(y)).split(200):
            nn.functional.cross_entropy(network(X[batch.numpy()]), labels[batch].long()).backward()
            for adam in adams:
                adam.step()
                adam.zero_grad()

    return clocked(run_epoch, lambda X: network(X).softmax(1).detach().numpy())


def pytorch(X, y, seed):
    if sp.issparse(X):
        return pytorch_sparse(X, y, seed)
    import torch
    from torch import nn

    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    torch.set_num_threads(THREADS)
    rows, labels = torch.from_numpy(X), torch.from_numpy(y).long()
    network = nn.Sequential(nn.Linear(X.shape[1], 100), nn.ReLU(), nn.Linear(100, int(y.max()) + 1))
    adam = torch.optim.Adam(network.parameters(), fused=True)

    def run_epoch():
        for batch in torch.randperm(len(y)).split(200):
            adam.zero_grad()
            outputs = network(rows.index_select(0, batch))
            nn.functional.cross_entropy(outputs, labels[batch]).backward()
            adam.step()

    return clocked(run_epoch, lambda X: network(torch.from_numpy(X)).softmax(1).detach().numpy())


ENTRANTS = {"ours": ours, "scikit-learn": scikit_learn, "pytorch": pytorch}


def time_to_goals(epochs, data, accuracy, loss):
    X, X_test, y, y_test = data
    times = np.full(2, np.inf)
    for seconds, predict in islice(epochs, MAX_EPOCHS):
        met = [
            np.mean(predict(X_test).argmax(axis=1) == y_test) >= accuracy,
            -np.log(predict(X)[np.arange(len(y)), y].clip(1e-30)).mean() <= loss,
        ]
        times[met] = np.minimum(times[met], seconds)
        if np.isfinite(times).all():
            break
        settle()
    return times


def race_dense(data, goals, seed, entrants):
    """Yield each entrant's seconds to the accuracy and to the loss."""
    for entrant in entrants:
        next(ENTRANTS[entrant](data[0], data[2], 0))  # imports, and the first touch of memory
        accuracy, loss = time_to_goals(ENTRANTS[entrant](data[0], data[2], seed), data, *goals)
        yield entrant, {"to_accuracy": accuracy, "to_loss": loss}


def race_sparse(data, seed, peers):
    """Yield each peer's goal, and its seconds and ours to that."""
    used = np.unique(data[0].indices)
    X, X_test, y, y_test = data[0][:, used], data[1][:, used], data[2], data[3]

    def curve(entrant):
        """Yield the held-out loss and the seconds after each epoch."""
        next(entrant(X[:1000], y[:1000], seed))
        for seconds, predict in islice(entrant(X, y, seed), SPARSE_EPOCHS):
            yield log_loss(y_test, predict(X_test)), seconds
            settle()

    def until_it_rises(points):
        seen = []
        for point in points:
            seen.append(point)
            if point > min(seen):
                break
        return seen

    def reach(goal, points):
        """Return the seconds to the goal, and the least loss up to there."""
        least = np.inf
        for loss, seconds in points:
            if (least := min(least, loss)) <= goal:
                return seconds, least
        return np.inf, least

    def one_round(peer):
        points = until_it_rises(curve(ENTRANTS[peer]))
        goal = 1.01 * (their_loss := min(points)[0])
        figures = {"their_loss": their_loss, "theirs": reach(goal, points)[0]}
        figures["ours"], figures["our_loss"] = reach(goal, curve(ours))
        default = partial(ours, hidden="auto")
        figures["default"], figures["default_loss"] = reach(goal, curve(default))
        return figures

    for peer in peers:
        figures = one_round(peer)
        if figures["theirs"] < LONG_SECONDS:  # Short times are the best of two, for everyone.
            again = one_round(peer)
            figures = {name: min(value, again[name]) for name, value in figures.items()}
        yield peer, figures


def main():
    parser = make_parser(__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--entrants", nargs="+", choices=ENTRANTS, default=list(ENTRANTS))
    parser.add_argument("--goals", type=float, nargs=2, metavar=("ACCURACY", "LOSS"))
    args = parser.parse_args()
    results = Results("networks", args.save)
    for name in args.names:
        data = split(name)
        for seed in args.seeds:
            if sp.issparse(data[0]):
                rows = race_sparse(data, seed, [e for e in args.entrants if e != "ours"])
            else:
                rows = race_dense(data, args.goals or GOALS[name], seed, args.entrants)
            for entrant, figures in rows:
                results.add({"data": name, "seed": seed, "entrant": entrant}, **figures)
