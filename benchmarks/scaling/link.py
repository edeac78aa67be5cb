"""A fit's time on two MPI ranks of one thread: in shared memory, and across a link of limited rate.

    sudo -E python benchmarks scaling/link criteo urls --against other-venv/bin/python

The link is a pair of virtual Ethernet devices between two network namespaces, shaped by a token
bucket. That takes Linux, iproute2, root and MPICH over UCX. The launcher is $MPIEXEC, or else
mpiexec. `--against` is the Python of another release.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, nullcontext

from harness.clock import on_ranks
from harness.results import Results, make_parser

from .cluster import best_fit, stacked_rows


def be_a_rank(names, repeats):
    from mpi4py.MPI import COMM_WORLD as ranks

    results = []
    for name in names:
        X, y = stacked_rows(name, 1, ranks.rank, ranks.size)
        results.append(best_fit(X, y, repeats, ranks.Barrier, engine="mpi", n_jobs=1))
    if ranks.rank == 0:
        print(json.dumps(results))


def run(command):
    subprocess.run(command.split(), check=True)


@contextmanager
def link(gigabits):
    """Yield a prefix that runs a rank's command in its namespace, where TCP is its only way out."""
    hosts = f"asvrg{os.getpid()}-"
    with ExitStack() as stack:
        for rank in "01":
            run(f"ip netns add {hosts}{rank}")
            stack.callback(run, f"ip netns delete {hosts}{rank}")
        run(f"ip link add wire netns {hosts}0 type veth peer name wire netns {hosts}1")
        for rank in "01":
            run(f"ip -n {hosts}{rank} address add 10.0.0.1{rank}/24 dev wire")
            run(f"ip -n {hosts}{rank} link set wire up")
            run(f"ip -n {hosts}{rank} link set lo up")
            bucket = f"tbf rate {gigabits}gbit burst 256kb latency 50ms"
            run(f"tc -n {hosts}{rank} qdisc add dev wire root {bucket}")
        time.sleep(2)  # The kernel reports a carrier up to a second late.
        tcp = "MPIR_CVAR_NOLOCAL=1 UCX_TLS=tcp,self UCX_NET_DEVICES=wire"
        yield ["sh", "-c", f'{tcp} exec ip netns exec {hosts}$PMI_RANK "$@"', "sh"]


def race(gigabits, prefix, args):
    script = "scaling/link", *args.names, "--repeats", args.repeats, "--rank"
    outputs = [on_ranks(2, *script, python=[*prefix, p]) for p in (sys.executable, *args.against)]
    for name, own, *others in zip(args.names, *outputs, strict=True):
        against = [round(other["seconds"], 3) for other in others]
        Results("link", args.save).add({"data": name, "gigabits": gigabits}, **own, against=against)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--gigabits", type=float, nargs="+", default=[0, 10, 1], help="0: no link")
    parser.add_argument("--against", nargs="+", default=[])
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--rank", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.rank:
        return be_a_rank(args.names, args.repeats)
    for gigabits in args.gigabits:
        with link(gigabits) if gigabits else nullcontext([]) as prefix:
            race(gigabits, prefix, args)
