"""Every script in doc/examples runs, and the `score` that it prints is a good one."""

import runpy
from pathlib import Path

import pytest

DOC = Path(__file__).parent.parent / "doc"


@pytest.mark.parametrize("script", sorted(DOC.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_learns_its_task(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    assert runpy.run_path(str(script), run_name="__main__")["score"] > 0.9
    assert script.name in (DOC / "ecosystem.md").read_text("utf-8")
