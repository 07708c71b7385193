"""Prepare a replay: apply options to the settings, and drop jobs that fit no host."""

from dataclasses import replace
from decimal import ROUND_UP, Decimal
from pathlib import Path

from gridburst.common.errors import Invalid
from gridburst.common.settings import Settings
from gridburst.common.units import duration
from gridburst.config import Table, merged, read_table, validate
from gridburst.sim.trace import Skipped, Trace

TWIN_SUFFIX = "-spot"
TOO_WIDE = "wider than every local host and pool"

_MICRO = Decimal("0.000001")


def load_scenario(
    config: Path,
    *,
    local_hosts: int | None = None,
    billing: str | None = None,
    cap: str | None = None,
    max_wait: str | None = None,
    seed: int | None = None,
    spot_discount: float | None = None,
    spot_lifetime: str | None = None,
) -> Settings:
    """Read the settings and apply the options, validating after each so that an error names it."""
    table = read_table(config)
    settings = validate(table, config)
    if unpriced := [pool.name for pool in settings.pools if not pool.price_per_hour]:
        raise Invalid(f"A replay looks no price up. Set price_per_hour for pool {unpriced[0]}.")
    if unsized := [pool.name for pool in settings.pools if not pool.slots]:
        raise Invalid(f"A replay looks no instance type up. Set slots for pool {unsized[0]}.")

    def change(option: str, value: object, changes: Table) -> None:
        nonlocal table, settings
        if value is not None:
            table = merged(table, changes)
            try:
                settings = validate(table, None)
            except Invalid as error:
                # A change to every pool fails in every pool, so only the first is reported.
                problem = str(error).split("; pool.")[0].removesuffix(".")
                raise Invalid(f"{option} {value} cannot be used. {problem}.") from error

    def with_each(pools: list[Table], **values: object) -> list[Table]:
        return [pool | values for pool in pools]

    change("--local-hosts", local_hosts, {"simulation": {"local_hosts": local_hosts}})
    change("--seed", seed, {"simulation": {"seed": seed}})
    change("--cap", cap, {"budget": {"cap": cap}})
    change("--max-wait", max_wait, {"scaling": {"max_wait": max_wait}})
    change("--billing", billing, {"pool": with_each(table.get("pool", []), billing=billing)})
    if spot_discount is not None:
        pools = table.get("pool", [])
        twins = _spot_twins(pools, settings, spot_discount)
        change("--spot-discount", f"{spot_discount:g}", {"pool": twins + pools})
        twins = with_each(twins, spot_lifetime=spot_lifetime)
        change("--spot-lifetime", spot_lifetime, {"pool": twins + pools})
    elif spot_lifetime is not None:
        raise Invalid("--spot-lifetime is for the pools that --spot-discount adds. Give both.")
    _check_lifetimes(settings)
    return settings


def runnable(trace: Trace, settings: Settings) -> Trace:
    """Skip the jobs that fit no host, since a job stays on one."""
    site = settings.simulation
    sizes = [pool.slots for pool in settings.pools if pool.max_nodes]
    widest = max([*sizes, site.local_slots_per_host if site.local_hosts else 0])
    records = [record for record in trace.records if record.job.slots <= widest]
    if not records:
        raise Invalid(
            f"No job in the trace fits one host, of which the widest has {widest} slots. "
            "Add a larger [[pool]], or check local_hosts and local_slots_per_host in [simulation]."
        )
    wide = [Skipped(f"job {job.id}", TOO_WIDE) for job, *_ in trace.records if job.slots > widest]
    return replace(trace, records=records, skipped=[*trace.skipped, *wide])


def _spot_twins(tables: list[Table], settings: Settings, discount: float) -> list[Table]:
    if not 0 <= discount < 100:
        raise Invalid("--spot-discount is a percentage, from 0 to below 100, such as 60.")
    share = 1 - Decimal(str(discount)) / 100
    return [
        table
        | {
            "name": pool.name + TWIN_SUFFIX,
            "spot": True,
            "price_per_hour": (pool.price_per_hour * share).quantize(_MICRO, ROUND_UP),
        }
        for table, pool in zip(tables, settings.pools, strict=True)
        if not pool.spot
    ]


def _check_lifetimes(settings: Settings) -> None:
    for pool in settings.pools:
        if pool.spot and pool.spot_lifetime < settings.simulation.boot_time:
            raise Invalid(
                f"Nodes of pool {pool.name} would live for {duration(pool.spot_lifetime)}, less "
                "than they take to boot. Give a longer spot lifetime, such as 200h."
            )
