"""Have Grid Engine enforce the permits, with one resource quota set. See sge_resource_quota(5).

Its last rule gives nodes no slots, so a job starts on one only if an earlier rule lets it. The set
is replaced in one step, names no local host, and does not apply inside an advance reservation.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from gridburst.cluster.complexes import seconds
from gridburst.cluster.configuration import host_group
from gridburst.cluster.permits import Permit
from gridburst.common.errors import Unavailable
from gridburst.common.pools import UNFUNDED
from gridburst.common.units import Seconds
from gridburst.grid.cell import NONE_DEFINED, Cell

QUOTA_SET = "gridburst"
# Without the braces, one closed node would make the scheduler skip all nodes for a parallel job.
# The scheduler passes over all jobs that look like one that it could not place. It tells their
# owners apart only if a rule named them when they were submitted, so this one names everyone.
_CLOSING_RULE = f"users {{*}} hosts {{{host_group('*')}}} to slots=0"
_NAME = re.compile(r"\w[\w.$@\\+-]*")  # anything else would be read as a pattern, or be refused


class Permits:
    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._host_limits: dict[str, str] = {}  # the `h_rt` that each host was last given

    def enforce(
        self, permits: Mapping[str, Sequence[Permit]], longest: Mapping[str, str], can_bar: bool
    ) -> None:
        """Let only these permits' jobs onto each host. `longest` is a host's own `h_rt`, if any."""
        limits = {host: _host_limit(own, longest.get(host)) for host, own in permits.items()}
        self._host_limits = {h: n for h, n in self._host_limits.items() if limits.get(h) == n}
        rules = [*_rules(permits, can_bar), _CLOSING_RULE]
        digest = hashlib.sha256(repr(rules).encode()).hexdigest()[:12]
        text = self._cell.run("qconf", "-srqs", QUOTA_SET, harmless=NONE_DEFINED)
        self._set_limits(limits)
        if not re.search(rf"{digest}\W+enabled +TRUE", text) or text.count(" to ") != len(rules):
            self._write(rules, digest, exists="enabled" in text)

    def _set_limits(self, limits: Mapping[str, str]) -> None:
        by_limit = defaultdict(list)
        for host in limits.keys() - self._host_limits.keys():
            by_limit[limits[host]].append(host)
        for limit, hosts in by_limit.items():
            setting = ("exechost", "complex_values", f"h_rt={limit}", *sorted(hosts))
            try:
                self._cell.run("qconf", "-mattr", *setting)
            except Unavailable as error:
                if "does not exist" not in str(error):  # a lost host must not close the others
                    raise
            else:
                self._host_limits |= dict.fromkeys(hosts, limit)

    def _write(self, rules: Sequence[str], digest: str, exists: bool) -> None:
        lines = [
            f"name {QUOTA_SET}",
            f'description "Who is funded on cloud nodes. Gridburst rewrites this. {digest}"',
            "enabled TRUE",
            *(f"limit {rule}" for rule in rules),
        ]
        text = "{\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
        self._cell.load_text(*(("-Mrqs", text, QUOTA_SET) if exists else ("-Arqs", text)))


def _rules(permits: Mapping[str, Sequence[Permit]], can_bar: bool) -> Iterator[str]:
    hosts = defaultdict(list)
    for host, own in sorted(permits.items()):
        for permit in own:
            hosts[permit].append(host)
    for ((owner, project, is_parallel), slots, time_limit), names in hosts.items():
        limits = [f"slots={slots}"]
        # In a quota, any `h_rt` turns away every parallel job that has one, so its host holds that.
        limits += [f"h_rt={time_limit}"] if time_limit and not is_parallel else []
        limits += [f"{UNFUNDED}=false"] if can_bar else []
        if _NAME.fullmatch(owner) and _NAME.fullmatch(project or owner):
            whose = f"users {owner} projects {project or '!*'} pes {'*' if is_parallel else '!*'}"
            yield f"{whose} hosts {{{','.join(names)}}} to {','.join(limits)}"


def _host_limit(permits: Sequence[Permit], own: str | None) -> str:
    limits: list[Seconds | None] = [each.time_limit for each in permits]
    if not any(each.job_class.is_parallel for each in permits) or None in limits:
        return own or "INFINITY"
    longest = max(filter(None, limits))
    return own if own and (seconds(own) or longest) < longest else str(longest)
