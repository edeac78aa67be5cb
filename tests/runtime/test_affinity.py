"""A fit keeps its cores where the environment binds OpenMP's threads, and leaves the binding."""

import json
import os
import subprocess
import sys

import pytest
from every_estimator import threaded, unbound

from sklearn_asvrg._runtime.threads import physical_cores

pytestmark = [
    threaded,
    pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity"),
    pytest.mark.skipif(physical_cores() < 2, reason="needs two cores"),
    unbound,
]

REPORT = """
import json, os
{before}
from sklearn_asvrg._kernels.simd import openmp
from sklearn_asvrg._runtime.threads import serial_blas, usable_cores
from sklearn_asvrg._runtime.work import thread_map

def own_processors(_=None):
    openmp.team_members(1)
    return sorted(os.sched_getaffinity(0))

report = {{"before": own_processors(), "cores": usable_cores()}}
with serial_blas(), thread_map(2) as run_all:
    report["fit"], report["side_by_side"] = own_processors(), list(run_all(own_processors, [0, 1]))
    while len(team := openmp.team_members(report["cores"])) < min(report["cores"], 2):
        pass  # It is crowded for the moment.
    others = team - {{os.getpid()}}
    report["others"] = sorted(set().union(*map(os.sched_getaffinity, others)))
print(json.dumps(report | {{"after": own_processors()}}))
"""


def report_under(variable, value, before=""):
    return output_under(variable, value, REPORT.format(before=before))


def output_under(variable, value, script):
    environment = {name: text for name, text in os.environ.items() if "OMP_" not in name}
    command = [sys.executable, "-P", "-c", script]
    output = subprocess.check_output(command, env=environment | {variable: value}, timeout=120)
    return json.loads(output)


@pytest.mark.parametrize("variable", ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"])
def test_bound_threads_leave_a_fit_every_core(variable):
    allowed = sorted(os.sched_getaffinity(0))
    values = {
        "OMP_PROC_BIND": "true",
        "OMP_PLACES": "threads",
        "GOMP_CPU_AFFINITY": " ".join(map(str, allowed)),
    }
    report = report_under(variable, values[variable])
    assert report["cores"] == physical_cores()
    assert report["fit"] == allowed
    assert report["others"] and allowed[0] not in report["others"]
    assert report["side_by_side"] == [allowed, allowed]
    assert report["after"] == report["before"] == allowed[:1]


LATE_BINDING = """
import ctypes, shutil, tempfile
import sklearn_asvrg._runtime.threads, threadpoolctl
os.environ["OMP_PROC_BIND"] = "true"
runtime = next(own for own in threadpoolctl.threadpool_info() if own["user_api"] == "openmp")
folder = tempfile.TemporaryDirectory()
ctypes.CDLL(shutil.copy(runtime["filepath"], folder.name)).omp_get_num_places()
"""


def test_a_runtime_that_binds_after_ours_has_loaded_leaves_a_fit_every_core():
    allowed = sorted(os.sched_getaffinity(0))
    report = report_under("OMP_DYNAMIC", "false", LATE_BINDING)
    assert report["before"] == report["after"] == allowed[:1]
    assert report["cores"] == physical_cores()
    assert report["fit"] == allowed


def test_a_process_that_was_given_one_core_keeps_to_it():
    last = max(os.sched_getaffinity(0))
    report = report_under("OMP_PROC_BIND", "true", f"os.sched_setaffinity(0, [{last}])")
    assert report["cores"] == 1
    assert report["fit"] == report["after"] == [last]


OWN_THREAD = """
import json, os, threading
from sklearn_asvrg._kernels.simd import openmp
from sklearn_asvrg._runtime.threads import serial_blas

def fit():
    os.sched_setaffinity(0, {processors})
    with serial_blas():
        openmp.team_members(1)
        during = sorted(os.sched_getaffinity(0))
    print(json.dumps([during, sorted(os.sched_getaffinity(0))]))

threading.Thread(target=fit).start()
"""


@pytest.mark.parametrize("part", [slice(-1, None), slice(None)], ids=["last", "all"])
def test_a_users_thread_keeps_its_own_affinity(part):
    processors = sorted(os.sched_getaffinity(0))[part]
    script = OWN_THREAD.format(processors=processors)
    assert output_under("OMP_PROC_BIND", "true", script) == [processors, processors]


def test_a_fit_keeps_to_the_places_that_are_listed():
    last = max(os.sched_getaffinity(0))
    report = report_under("OMP_PLACES", f"{{{last}}}")
    assert report["cores"] == 1
    assert report["fit"] == [last]
