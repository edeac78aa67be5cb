import re
import subprocess
import sys
from pathlib import Path

import numpy as np

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def run(script, arguments):
    command = [sys.executable, BENCHMARKS / script, *arguments.split()]
    return subprocess.check_output(command, text=True).splitlines()


def test_the_papers_experiments():
    options = "--quick --networks mnist --workers 4"
    rows = run("paper_asvrg.py", f"threads delays asgd {options}")
    assert sum("wild, 2 threads" in row for row in rows) == 2
    simulated = [row for row in rows if re.fullmatch(r"\| mnist \|[^|]*\| [\d.]+ \|", row)]
    assert [float(row.split("|")[-2]) > 1 for row in simulated] == [True, True]
    assert rows[-1].startswith("| ASVRG")
    assert np.isfinite(float(rows[-1].split("|")[-2]))


def test_accuracy():
    [row] = run("accuracy_networks.py", "digits --seeds 1 --entrants ours")
    assert float(row.split()[2]) > 0.95
