"""Start ranks with MPICH, whose launcher can start them through Grid Engine."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, distribution
from typing import IO, Any

from gridburst_agents.errors import WorkloadError

MOST_LOCAL_RANKS = 256
GRACE_SECONDS = 2
_PR_SET_PDEATHSIG = 1
_ONE_THREAD_EACH = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)


@contextmanager
def running_ranks(
    ranks: int, arguments: Sequence[str], output: IO[Any], in_job: bool = False
) -> Iterator[subprocess.Popen[bytes]]:
    """Run Python on each rank, here or in a parallel job's slots. Kills the ranks on exit."""
    if in_job:
        # Only TCP crosses a VPN. Ranks on one host still talk through MPICH's shared memory.
        command = [launcher("hydra"), "-launcher", "sge", "-rmk", "sge"]
        transports = os.environ.get("UCX_TLS", "self,tcp")
    elif ranks > MOST_LOCAL_RANKS:
        raise WorkloadError(f"One machine may run up to {MOST_LOCAL_RANKS} ranks. Use fewer.")
    else:
        # With gforker and shared memory, nothing listens on the network.
        command, transports = [launcher("gforker")], "self,sm"
    process = subprocess.Popen(
        [*command, "-n", str(ranks), sys.executable, "-P", *arguments],
        env=os.environ | _ONE_THREAD_EACH | {"UCX_TLS": transports},
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
        process_group=0,
        preexec_fn=_end_with_parent,
    )
    try:
        yield process
    finally:
        _stop(process)


def launcher(kind: str) -> str:
    """Return the `mpich` package's `mpiexec`, which matches the library that mpi4py loads.

    Another MPI's launcher may be first on the PATH.
    """
    with suppress(PackageNotFoundError):
        for file in distribution("mpich").files or ():
            if file.name == f"mpiexec.{kind}":
                return str(file.locate())
    raise WorkloadError("Training needs MPICH. In Gridburst's checkout: pip install '.[train]'")


def _end_with_parent() -> None:
    """Have the kernel send SIGTERM when the parent dies, even by SIGKILL, as from `qdel`."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
