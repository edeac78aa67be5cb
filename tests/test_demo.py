import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from logistic_reference import clicks, objective, optimum
from sklearn.datasets import dump_svmlight_file
from sklearn.model_selection import train_test_split

DEMO = Path(__file__).parent.parent / "benchmarks" / "demo.py"


def demo(file):
    return subprocess.run([sys.executable, DEMO, file], capture_output=True, text=True)


def test_a_users_file(tmp_path):
    X, y = clicks(200, 40)
    dump_svmlight_file(X, 2 * y - 1, file := str(tmp_path / "my rows.libsvm"))
    lines = [line.split() for line in demo(file).stdout.splitlines()[-4:]]
    assert [line[0] for line in lines[::2]] == ["LogisticRegressionCommDir", "MLPClassifierASVRG"]
    X, _, y, _ = train_test_split(X, y, random_state=0)
    assert float(lines[0][2]) == pytest.approx(objective(X, y, 1, *optimum(X, y)), rel=2e-6)


def test_a_missing_file_is_one_line(tmp_path):
    result = demo(tmp_path / "absent.libsvm")
    assert result.returncode == 1
    assert "No such file" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize("cut", [True, False])
def test_a_broken_archive_is_one_line(tmp_path, cut):
    whole = gzip.compress(b"1 1:0.5\n-1 2:0.25\n" * 50)
    (file := tmp_path / "rows.gz").write_bytes(whole[:-12] if cut else whole[:10] + b"\xff" * 9)
    result = demo(file)
    assert result.returncode == 1
    assert "cut off or damaged" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.skipif(os.name != "posix" or not shutil.which("make"), reason="needs make")
def test_make_demo_in_a_folder_with_a_space(tmp_path):
    (tools := tmp_path / "my clone" / ".venv" / "bin").mkdir(parents=True)
    clone = tools.parent.parent
    shutil.copy(DEMO.parent.parent / "Makefile", clone)
    (tools / "python").symlink_to(shutil.which("echo"))  # In place of a build of some minutes.
    command = ["make", "--silent", "--assume-old=.venv/built", "demo", "DATA=my rows.libsvm"]
    result = subprocess.run(command, cwd=clone, capture_output=True, text=True, check=True)
    assert "benchmarks/demo.py my rows.libsvm" in result.stdout
