"""The kernels suit the processor and the BLAS that they find, whatever they were built on."""

import ctypes
import importlib.util
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import scipy
from numpy._core._multiarray_umath import __cpu_features__ as features

from sklearn_asvrg._kernels.linalg import blas
from sklearn_asvrg._kernels.simd import openmp

VARIABLE = "SKLEARN_ASVRG_SIMD"
# Loads one module by its path, which is far quicker than importing scikit-learn.
LOAD = """
import ctypes, importlib.util, sys, types

def load(name, path):
    spec = importlib.util.spec_from_file_location("sklearn_asvrg._kernels." + name, path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

for package in "sklearn_asvrg", "sklearn_asvrg._kernels", "sklearn_asvrg._kernels.simd":
    sys.modules[package] = types.SimpleNamespace(team_rule=ctypes.c_void_p())
"""


def run(modules, script, forced=""):
    for name in "_cython", *modules:
        path = importlib.util.find_spec(f"sklearn_asvrg._kernels.{name}").origin
        script = script.replace(
            "LOAD\n", f"{name.split('.')[-1]} = load({name!r}, {path!r})\nLOAD\n"
        )
    return subprocess.run(
        [sys.executable, "-P", "-c", LOAD + script.replace("LOAD\n", "")],
        env=os.environ | {VARIABLE: forced}, capture_output=True, text=True, timeout=120,
    )  # fmt: skip


def chosen(forced):
    return run(["simd.openmp"], "LOAD\nprint(openmp.vector_instructions())", forced)


def test_the_processors_sets_are_those_that_numpy_finds():
    has = {"baseline": True, "avx2": features["AVX2"], "avx512": features["AVX512_SKX"]}
    assert openmp.instruction_sets() == [name for name in has if has[name]]


def test_the_widest_set_is_the_default():
    assert chosen("").stdout.split() == openmp.instruction_sets()[-1:]


@pytest.mark.parametrize("name", openmp.instruction_sets())
def test_the_environment_forces_a_set(name):
    assert chosen(name.upper()).stdout.split() == [name]


def test_a_set_that_the_processor_lacks_is_refused():
    names = ", ".join(openmp.instruction_sets())
    message = f"ImportError: {VARIABLE} is 'mmx', but this processor has only: {names}."
    assert message in chosen("mmx").stderr


@pytest.mark.skipif(
    platform.machine() not in ("x86_64", "AMD64", "aarch64", "arm64"), reason="keeps denormals"
)
def test_denormals_are_flushed_inside_a_kernel_only():
    small = np.float64(1e-160)
    assert openmp.flushed_product(small, 2) == 2e-160
    assert openmp.flushed_product(small, small) == 0
    assert small * small > 0


def test_blas_gets_integers_of_scipys_width():
    wide = scipy.show_config("dicts")["Build Dependencies"]["blas"].get("cython blas ilp64")
    assert blas.integer_bits() == (64 if wide else 32)


# NumPy's wheels hold an OpenBLAS with 64-bit integers, which stands in for an ILP64 SciPy's.
NUMPY_LIBRARY = np._core._multiarray_umath.__file__
WITH_WIDE_BLAS = f"""
import numpy as np

library, signature = ctypes.CDLL({NUMPY_LIBRARY!r}), b"void (char *, char *, int64_t *)"
capsule = ctypes.pythonapi.PyCapsule_New
capsule.restype = ctypes.py_object
names = "sgemm dgemm sgemv dgemv ssyrk dsyrk dtrsm dtrsv dpotrf".split()
routines = {{name: capsule(library[f"scipy_{{name}}_64_"], signature, None) for name in names}}
wide = types.SimpleNamespace(__pyx_capi__=routines)
sys.modules["scipy.linalg"] = types.SimpleNamespace(cython_blas=wide, cython_lapack=wide)
LOAD
assert blas.integer_bits() == 64
rng = np.random.default_rng(0)
for dtype in np.float32, np.float64:
    for n in 1, 300:
        A, B = (rng.integers(-3, 4, shape).astype(dtype) for shape in [(9, 7), (7, n)])
        assert (products.matmul(A, B, False, 1) == A @ B).all()
matrix, target = B @ B.T, rng.normal(size=7)
factor, solution = matrix[None].copy(), target.copy()
cholesky.Cholesky(factor, np.diag(matrix)[None], 1).solve(solution[None])
assert np.allclose(matrix @ solution, target)
"""


@pytest.mark.skipif(
    not hasattr(ctypes.CDLL(NUMPY_LIBRARY), "scipy_dgemm_64_"), reason="needs an ILP64 OpenBLAS"
)
def test_a_blas_with_64_bit_integers():
    result = run(["linalg.blas", "linalg.products", "linalg.cholesky"], WITH_WIDE_BLAS)
    assert result.returncode == 0, result.stderr
