"""A benchmark's rows, which --save keeps in results/NAME.json with the commit and the hardware."""

import argparse
import json
import os
import platform
import re
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path

import joblib
import numpy as np
from scipy.stats import gmean

from sklearn_asvrg._kernels.simd import openmp

from .clock import THREADS

FOLDER = Path(__file__).parents[1] / "results"
PACKAGES = {
    *("numpy", "scipy", "torch", "dask", "dask-ml", "mpi4py", "liblinear-multicore"),
    *("snapml", "cyanure", "glum", "skglm", "scikit-learn-intelex", "lightgbm"),
    *("adelie", "python-glmnet"),
}


def make_parser(docstring):
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=docstring, formatter_class=formatter)
    parser.add_argument("--save", action="store_true", help="keep the rows in benchmarks/results")
    return parser


@cache
def hardware():
    described = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", described.read_text()) if described.exists() else None
    return {
        "processor": name[1] if name else platform.processor(),
        "instructions": openmp.instruction_sets()[-1],
        "cores": joblib.cpu_count(only_physical_cores=True),
        "memory_gib": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30),
        "system": f"{platform.system()} {platform.machine()}",
    }


@cache
def commit():
    """It ends in + if the package has been edited since."""

    def git(*arguments):
        root = Path(__file__).parents[2]
        return subprocess.check_output(["git", *arguments], cwd=root, text=True).strip()

    edited = git("status", "--porcelain", "sklearn_asvrg")
    return git("rev-parse", "--short", "HEAD") + "+" * bool(edited)


def versions():
    found = {each.name.replace("_", "-"): each.version for each in metadata.distributions()}
    return {name: found[name] for name in sorted(PACKAGES & found.keys())}


def read(name):
    path = FOLDER / f"{name}.json"
    return json.loads(path.read_text("utf-8")) if path.exists() else {"versions": {}, "rows": []}


def matching(rows, /, **fields):
    return [row for row in rows if all(row.get(name) == value for name, value in fields.items())]


def summarise(ratios):
    print(f"geometric mean {gmean(ratios):.2f}, worst {min(ratios):.2f}")


class Results:
    """A new row replaces the one with its key. Rows from other hardware are all replaced.

    A forced instruction set has files of its own, unless they are `shared`.
    """

    def __init__(self, name, save, shared=False):
        forced = not shared and os.environ.get("SKLEARN_ASVRG_SIMD")
        self.name, self.save = f"{name}_{forced}" if forced else name, save

    def saved(self):
        stored = read(self.name)
        return stored["rows"] if stored.get("hardware") == hardware() else []

    def add(self, key, **figures):
        row = key | {name: _plain(value) for name, value in figures.items()}
        print(", ".join(f"{name} {value}" for name, value in row.items()), flush=True)
        if self.save:
            self._write(key, row)
        return row

    def _write(self, key, row):
        rows, library = self.saved(), metadata.version("scikit-learn")
        row = {"threads": THREADS} | row | {"commit": commit(), "scikit-learn": library}
        earlier = matching(rows, **key)
        rows = [row if old in earlier else old for old in rows] if earlier else [*rows, row]
        head = {"hardware": hardware(), "versions": read(self.name)["versions"] | versions()}
        # A line for each row, so that a diff shows what was run again.
        lines = [f' "{name}": {json.dumps(value)},' for name, value in head.items()]
        lines += [' "rows": [', ",\n".join(f"  {json.dumps(each)}" for each in rows), " ]"]
        (FOLDER / f"{self.name}.json").write_text("\n".join(["{", *lines, "}\n"]), "utf-8")


def _plain(value):
    """Four digits, and None for what was never reached. A string keeps all its digits."""
    if isinstance(value, float | np.floating):
        return float(f"{value:.4g}") if np.isfinite(value) else None
    return value.item() if isinstance(value, np.generic) else value
