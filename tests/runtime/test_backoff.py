"""The rule that sizes a crowded team, on a made-up machine of 64 cores with a made-up clock."""

import ctypes
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

HEADER = Path(__file__).parents[2] / "sklearn_asvrg/_kernels/simd/backoff.h"
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not HEADER.exists() or not shutil.which("cc"),
    reason="needs Linux, the sources and a compiler",
)

SOURCE = """
static Team team;
void begin(void) { team = (Team)NEW_TEAM; }
void begin_fit(void) { begin_anew(&team); }
int region(int asked, int (*is_crowded)(int, int), double (*now)(void)) {
    return size_now(&team, asked, is_crowded, now);
}
"""
CORES, PERIOD = 64, 0.0005  # seconds between regions


@pytest.fixture(scope="module")
def rule(tmp_path_factory):
    library = tmp_path_factory.mktemp("backoff") / "rule.so"
    command = ["cc", "-shared", "-fPIC", "-include", HEADER, "-xc", "-", "-o", library, "-lm"]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    return ctypes.CDLL(str(library))


def sizes_over(rule, seconds, free_at, regions_per_fit=np.inf, looks=None):
    """Return the time of each region, and its team's size. `looks` gets the time of each look."""
    times, sizes = np.arange(0, seconds, PERIOD), []

    @ctypes.CFUNCTYPE(ctypes.c_double)
    def now():
        return times[len(sizes)]

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int)
    def is_crowded(size, counts_earlier):
        if looks is not None:
            looks.append(now())
        return counts_earlier and size > free_at(now())

    rule.begin()
    for region in range(len(times)):
        if region % regions_per_fit == 0:
            rule.begin_fit()
        sizes.append(rule.region(CORES, is_crowded, now))
    return times, np.array(sizes)


def test_an_idle_machine_keeps_its_whole_team(rule):
    _, sizes = sizes_over(rule, 1, lambda _: CORES, looks=(looks := []))
    assert (sizes == CORES).all()
    assert np.diff([0, *looks]) == pytest.approx(0.008, abs=2 * PERIOD)


@pytest.mark.parametrize(("regions_per_fit", "n_looks"), [(10, 0), (25, 80)])
def test_a_fits_first_look_is_late_and_ignores_earlier_waits(rule, regions_per_fit, n_looks):
    _, sizes = sizes_over(rule, 1, lambda _: 1, regions_per_fit, looks := [])
    assert (sizes == CORES).all()
    assert len(looks) == n_looks


@pytest.mark.parametrize(("free", "size"), [(1, 1), (8, 8), (13, 8), (63, 32)])
def test_a_team_settles_within_the_free_cores_and_seldom_tries_more(rule, free, size):
    times, sizes = sizes_over(rule, 10, lambda _: free)
    assert set(sizes[times > 0.05]) == {size, 2 * size}
    assert (sizes[times > 2] == size).mean() > 0.99


@pytest.mark.parametrize(("busy", "within"), [(0.045, 0.05), (0.1, 0.15), (5, 1.05)])
def test_a_team_is_whole_soon_after_the_cores_are_free(rule, busy, within):
    times, sizes = sizes_over(rule, busy + 2, lambda time: 1 if time < busy else CORES)
    assert sizes.min() == 1
    assert (sizes[times > busy + within] == CORES).all()


def test_a_short_burst_long_after_a_busy_spell_gets_a_short_hold(rule):
    times, sizes = sizes_over(rule, 8, lambda time: 32 if time < 4 or 7 < time < 7.009 else CORES)
    assert sizes[times > 7].min() == 32
    assert (sizes[times > 7.05] == CORES).all()
