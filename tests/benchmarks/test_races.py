import os
from importlib.util import find_spec

import numpy as np
import pytest
from logistic_reference import objective, optimum


def test_a_saved_row_replaces_its_namesake_and_other_hardware(script, monkeypatch):
    results = script("harness.results")
    for data, seconds in ("a", 1.0), ("b", np.inf), ("a", 1 / 3):
        results.Results("race", True).add({"data": data}, seconds=seconds)
    results.Results("race", False).add({"data": "c"}, seconds=1.0)
    rows = [(row["data"], row["seconds"], row["commit"]) for row in results.read("race")["rows"]]
    assert rows == [("a", 0.3333, "abc1234"), ("b", None, "abc1234")]
    monkeypatch.setattr(results, "hardware", lambda: {"processor": "another"})
    results.Results("race", True).add({"data": "d"})
    assert [row["data"] for row in results.read("race")["rows"]] == ["d"]


@pytest.mark.parametrize("cpu", [False, True])
def test_a_deadline_keeps_the_last_answer(script, cpu):
    clock = script("harness.clock")

    def endless():
        yield from (1, 2)
        with clock.deadline(0.02, cpu):
            while True:
                pass

    assert clock.forked(endless)[0] == 2


def test_an_entrants_error_ends_the_race(script):
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        script("harness.clock").forked(lambda: (1 / n for n in (1, 0)))


def test_the_logistic_race(run, script):
    [row] = run("races/logistic criteo --intercept --only newton-cg lbfgs", "logistic")
    assert row["peers"] == 2 and row["ours"] > 0 and row["theirs"] > 0
    heats = script("harness.results").read("logistic_heats")["rows"]
    X, y = script("harness.data").load("criteo")
    assert float(heats[0]["optimum"]) == pytest.approx(objective(X, y, 1, *optimum(X, y)), rel=1e-8)
    assert 0 < heats[0]["gap"] <= 1e-6


@pytest.mark.parametrize(
    ("loss", "peer"),
    [("squared_hinge", "liblinear-dual"), ("squared_error", "lsqr"), ("poisson", "lbfgs")],
)
def test_a_peer_reaches_our_optimum_of_another_loss(run, loss, peer):
    [row] = run(f"races/losses {loss} criteo --only {peer}", "losses")
    assert row["ours"] > 0 and row["theirs"] > 0


def test_a_peer_is_timed_at_its_loosest_tolerance_that_arrives(script, monkeypatch):
    race, (X, y) = script("races.to_gap"), script("harness.data").load("iris")
    problem = script("races.logistic_peers").Problem
    monkeypatch.setattr(problem, "objective", lambda p, X, y, tol: 1 + 500 * tol**4)
    arguments = X, y, problem(), 1.0, 1.0, 10, True
    outcome, _ = race.forked(race.climb, lambda X, y, p, tol, threads: (tol,), *arguments)
    assert outcome["rung"] == 2.5


def test_the_final_takes_whoever_could_win(script):
    race = script("races.to_gap")
    times = {"slow": race.THREADS + 0.1, "close": race.THREADS, "best": 1, "never": None}
    rows = [{"peer": peer, "seconds": seconds} for peer, seconds in times.items()]
    assert {row["peer"] for row in race.finalists(rows)} == {"best", "close"}
    rows = [{"seconds": None, "gap": gap} for gap in (None, 1e-3, 1e-1)]
    assert race.finalists(rows) == [rows[1]]


def test_default_against_default(run):
    [row] = run("races/defaults cancer", "defaults")
    assert row["their_gap"] > 0.01


@pytest.mark.parametrize("loss", ["logistic", "squared_error"])
def test_the_race_of_paths(run, loss):
    if not (find_spec("glmnet") and find_spec("adelie")):
        pytest.skip("needs the peers")
    cores = os.sched_getaffinity(0)
    [row] = run(f"races/paths criteo --loss {loss}", "paths")
    assert -1e-6 < row["their_gap"] < 1e-3
    assert os.sched_getaffinity(0) == cores and "OMP_PROC_BIND" not in os.environ


def test_the_race_of_labels(run, monkeypatch, script):
    monkeypatch.setattr(script("races.labels"), "THREADS", 1)
    [row] = run("races/labels criteo --labels 8 --tfidf", "labels")
    assert row["labels"] == 8 and row["difference"] < 5e-3


def test_the_everyday_race(run):
    for row in run("races/everyday iris weak_lasso", "everyday"):
        assert row["our_score"] == pytest.approx(row["their_score"], abs=0.02)


def test_the_race_of_methods(run, monkeypatch, script):
    monkeypatch.setattr(script("races.methods"), "REPEAT_SECONDS", 0)
    found = run("races/methods LinearSVCCommDir --inputs small", "methods")
    assert {"fit", "predict, one row", "partial_fit, 500 rows"} <= {row["method"] for row in found}


def test_the_stream_race(run):
    [row] = run("races/stream criteo --C 0.1 --alphas 0.01", "stream")
    assert row["stream_loss"] == pytest.approx(row["fit_loss"], rel=0.03)


def test_the_drop_in_race(run):
    assert 0.9 < run("races/dropin logistic criteo", "dropin")[0]["error"] <= 1


def test_the_networks_race(run):
    command = "races/networks digits --goals 0.8 1 --seeds 0 --entrants ours scikit-learn"
    assert [row["to_accuracy"] > 0 for row in run(command, "networks")] == [True, True]


def test_the_race_on_sparse_rows(run):
    [row] = run("races/networks criteo --seeds 0 --entrants ours scikit-learn", "networks")
    for seconds, loss in ("ours", "our_loss"), ("default", "default_loss"):
        assert (row[seconds] is not None) == (row[loss] <= 1.01 * row["their_loss"])


def test_the_quality_on_sparse_rows(run):
    [row] = run("races/sparse_quality criteo --seeds 0", "sparse_quality")
    assert row["loss"] == row["worst_loss"] < 1.3 * row["linear_loss"]


def test_tables(run, tmp_path):
    x = np.random.default_rng(0).normal(size=300)
    (tmp_path / "tables").mkdir()
    np.savetxt(tmp_path / "tables/square.csv", np.c_[x, x**2], delimiter=",", header="x,target")
    ours, linear = run("races/tables --entrants ours linear", "tables")
    assert linear["error"] > 2 * ours["error"]
