"""Run a benchmark, as in `python benchmarks races/logistic a9a --intercept`.

Each has its own --help. `python benchmarks manual` writes the saved results into the manual.
"""

import argparse
import os
import sys
import warnings
from importlib import import_module
from pathlib import Path

THREAD_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"
# For our kernels, and for the peers' BLAS, NumPy and PyTorch.
AVX2 = {
    "SKLEARN_ASVRG_SIMD": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}

folder = Path(__file__).parent
scripts = [path for path in folder.rglob("*.py") if "\ndef main(" in path.read_text("utf-8")]
names = sorted(path.relative_to(folder).with_suffix("").as_posix() for path in scripts)
parser = argparse.ArgumentParser("benchmarks", description=__doc__)
parser.add_argument("--threads", type=int, help="for every entrant; by default, every core")
parser.add_argument("--avx2", action="store_true", help="and no wider, for every entrant")
parser.add_argument("name", choices=names)
parser.add_argument("arguments", nargs=argparse.REMAINDER)
args = parser.parse_args()
if args.threads:  # before NumPy is loaded, which reads them
    os.environ |= dict.fromkeys(THREAD_VARIABLES, str(args.threads))
if args.avx2:
    os.environ |= AVX2
sys.argv = [args.name, *args.arguments]
warnings.simplefilter("ignore")
import_module(args.name.replace("/", ".")).main()
