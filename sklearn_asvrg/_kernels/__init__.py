"""Compiled loops over arrays. A kernel trusts its arguments and does bounded work."""

import os
from importlib import import_module

# GNU's OpenMP spins 300,000 times at a wait. If another program has taken a core, two of our
# threads share one, and each wait lasts that whole spin. This many turns take tens of microseconds.
SPIN_COUNT = 2000


def _load_openmp() -> None:
    """The runtime reads its settings once, as it loads. Child processes do not inherit ours."""
    if os.environ.keys() & {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"}:
        return
    os.environ["GOMP_SPINCOUNT"] = str(SPIN_COUNT)
    try:
        import_module(".simd.openmp", __name__)
    finally:
        del os.environ["GOMP_SPINCOUNT"]


_load_openmp()
