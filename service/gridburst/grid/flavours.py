"""What differs between the Grid Engines that descend from Sun's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gridburst.common.errors import Unavailable

_LABELS = {
    "hard_resource_list": "hard resource_list",
    "parallel_environment": "parallel environment",
    "task_concurrency": "maximum concurrency",
}
_JOB_TYPES = {"binary": "-b yes", "immediate": "-now yes", "noshell": "-shell no"}


@dataclass(frozen=True)
class Flavour:
    """The defaults are those of Sun's Grid Engine, and of Son of Grid Engine."""

    banner: str
    is_tried: bool = False  # whether the end-to-end tests have been run on its release series
    writes_json: bool = False  # to `accounting.jsonl`, unless the cell sets `old_accounting`
    drmaa_keeps_errors: bool = True  # whether a job that DRMAA submitted can stay in Eqw
    zeroes_tight_status: bool = False  # in accounting, for a tightly integrated parallel job
    limits_host_slots: bool = False  # to its processors, if a host's `complex_values` have none
    spins_at_start: bool = False  # qmaster takes a whole processor until `reporting_params` change
    host_fields: tuple[str, ...] = ()  # that a new execution host needs, beyond Sun's
    environment_fields: Mapping[str, str] = field(default_factory=lambda: {"qsort_args": "NONE"})
    sort_by_sequence: tuple[str, str] = ("queue_sort_method", "seqno")  # a scheduler's setting


def flavour_of(usage: str) -> Flavour:
    """Tell the flavour from the first line of `qconf -help`, such as ``OCS 9.0.13 (…)``."""
    banner = usage.strip().partition("\n")[0]
    if not (found := re.match(r"(\S+) (\d+)\.(\d+)(?:\.(\d+))?", banner)):
        raise Unavailable(f"qconf names no version of Grid Engine. It begins: {banner[:100]}")
    maker, release = found[1], (int(found[2]), int(found[3]))
    if maker in ("OCS", "GCS"):  # Open Cluster Scheduler, and its commercial edition
        switches = ("ign_sreq_on_mhost", "master_forks_slaves", "daemon_forks_slaves")
        return Flavour(
            banner,
            is_tried=maker == "OCS" and release in ((9, 0), (9, 1)),
            writes_json=True,
            drmaa_keeps_errors=False,
            zeroes_tight_status=(*release, int(found[4] or 0)) < (9, 1, 5),
            limits_host_slots=release >= (9, 1),
            spins_at_start=True,
            environment_fields=dict.fromkeys(switches, "FALSE"),
        )
    if maker in ("UGE", "AGE") and release >= (8, 3):  # Univa's; Altair's count from 2022
        univa = Flavour(banner, host_fields=("license_constraints", "license_oversubscription"))
        by_weight = replace(univa, sort_by_sequence=("weight_queue_seqno", "1000000.000000"))
        return by_weight if release >= (8, 6) else univa
    return Flavour(banner, is_tried=(maker, release) == ("SGE", (8, 1)))


def suns_label(label: str) -> str:
    """Return what Sun's `qstat -j` and `qsub -verify` call a field."""
    return _LABELS.get(label, label)


def job_type(fields: Mapping[str, str]) -> str:
    """Return a verified job's `job_type`. Open Cluster Scheduler shows only its options."""
    options = f"{fields.get('effective_submit_cmd_line', '')} "
    implied = (word for word, option in _JOB_TYPES.items() if f" {option} " in options)
    return fields.get("job_type") or " ".join(implied)
