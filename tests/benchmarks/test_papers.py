import sys

import numpy as np
from mpi_ranks import ENVIRONMENT, MPIEXEC


def test_every_method_of_the_paper_finds_the_same_optimum(script):
    paper = script("papers.commdir")
    result = paper.experiment(*script("harness.data").load("criteo"), 0.1, paper.METHODS, 60)
    assert all(trace[-1][paper.VALUE] <= paper.GAP for trace in result["traces"].values())
    assert len(result["stops"]) >= 1


def test_the_papers_tables_and_plots(script, monkeypatch, tmp_path):
    arguments = "criteo", "--quick", "--plots", str(tmp_path)
    monkeypatch.setattr(sys, "argv", ["papers/commdir", *arguments])
    script("papers.commdir").main()
    assert len(list(tmp_path.glob("commdir_*.png"))) == 3


def test_asvrgs_speed_ups(run, tmp_path):
    options = "--quick --networks mnist --rows 600 --epochs 3 --workers 1 4"
    (tuned,) = run(f"papers/asvrg passes {options} --plot {tmp_path / 'a.png'}", "asvrg_passes")
    assert (len(tuned["svrg"]), len(tuned["sgd"])) == (3, 9)  # The passes are equal.
    assert (tmp_path / "a.png").stat().st_size

    one, four = run(f"papers/asvrg delays {options}", "asvrg_delays")
    assert (one["step"], one["at_best"], one["over_best"]) == (tuned["step"], 1, 1)
    assert four["step"] < tuned["step"]
    assert four["over_best"] < 0.8 * 4 <= four["iterations"]

    one, four = run(f"papers/asvrg defaults {options}", "asvrg_defaults")
    assert one["iterations"] == 1 < four["iterations"]
    rows = run(f"papers/asvrg threads {options}", "asvrg_threads")
    assert sum(row["update"] == "wild" and row["n_jobs"] == 2 for row in rows) == 2
    (row,) = run(f"papers/asvrg updates {options}", "asvrg_updates")
    assert min(row["alone"], row["wild"], row["atom"]) > 0


def test_asvrg_against_asgd(run, monkeypatch, tmp_path):
    for name, value in (ENVIRONMENT | {"MPIEXEC": MPIEXEC}).items():
        monkeypatch.setenv(name, str(value))
    options = f"--quick --workers 4 --plot {tmp_path / 'curves.png'}"
    rows = run(f"papers/asgd simulated threads mpi {options}", "asgd")
    assert [row["place"] for row in rows] == ["4 simulated", "threads", "MPI"] * 2
    assert np.isfinite([row["late"] for row in rows]).all()
    assert (tmp_path / "curves.png").stat().st_size
