"""Read a saved `qstat -xml`, and assume a configuration, since there is no cluster to ask."""

from dataclasses import replace
from pathlib import Path

from gridburst.cluster.complexes import Complex, amount, matches
from gridburst.cluster.configuration import ClusterConfig, Environment
from gridburst.cluster.queue import Queue
from gridburst.common.errors import Invalid, Unavailable
from gridburst.common.settings import Settings
from gridburst.grid.qstat import parse_queue


def read_saved_queue(path: Path, settings: Settings) -> Queue:
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as listing:
            queue = parse_queue(listing, settings.node_queues, zone=None)
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}. Check --qstat.") from error
    except Unavailable as error:
        raise Invalid(f"{path}: {error}. Save it with: qstat -xml -f -r -u '*'") from error
    return replace(queue, config=_assumed_config(queue, settings))


def _assumed_config(queue: Queue, settings: Settings) -> ClusterConfig:
    """Assume that only `smp` keeps to one host, and that `h_vmem` and numbers are per slot."""
    complexes = dict.fromkeys([*settings.grid.memory_resources, "h_rt"], Complex())
    for pool in settings.pools:
        complexes |= {settings.grid.gpu_resource: Complex(consumed_per="slot")} if pool.gpus else {}
        for name, value in pool.resources.items():
            counted = amount(value) is not None and not value.isalpha()
            complexes[name] = Complex(consumed_per="slot") if counted else Complex("==")
    complexes["h_vmem"] = Complex(consumed_per="slot")
    names = {"smp", *{work.request.environment for work in queue.pending}}
    environments = {
        name: Environment("$pe_slots" if name == "smp" else "$fill_up")
        for name in sorted(filter(None, names))
        if "*" not in name or not matches("smp", name)
    }
    return ClusterConfig(complexes, environments=environments)
