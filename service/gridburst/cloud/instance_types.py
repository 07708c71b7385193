"""Complete a pool that gives no `slots`, from EC2's description of its instance type."""

from contextlib import suppress

from pydantic import TypeAdapter

from gridburst.cloud.account import Account, Machine
from gridburst.common.errors import Unavailable
from gridburst.common.pools import Pool
from gridburst.common.settings import Settings

USABLE_MEMORY = 0.9
"""The rest is left to the kernel and the daemons."""

_DESCRIPTIONS = TypeAdapter(dict[str, Machine])


def with_described_pools(settings: Settings) -> Settings:
    """Descriptions are kept in a file, so that the service can start while EC2 is out of reach."""
    file = settings.service.state_dir.expanduser() / "instance-types.json"
    known: dict[str, Machine] = {}
    with suppress(OSError, ValueError):
        known = _DESCRIPTIONS.validate_json(file.read_bytes())
    needed = {each for pool in settings.pools if not pool.slots for each in pool.instance_types}
    if missing := needed - known.keys():
        try:
            known |= {each: Account(settings.cloud).machine(each) for each in sorted(missing)}
        except Unavailable as error:
            raise Unavailable(f"{error} Mend that, or give the pool its slots.") from error
        with suppress(OSError):  # the folder may be another user's
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            file.write_bytes(_DESCRIPTIONS.dump_json(known))
    pools = tuple(pool if pool.slots else _completed(pool, known) for pool in settings.pools)
    return settings.model_copy(update={"pool": pools})


def _completed(pool: Pool, known: dict[str, Machine]) -> Pool:
    """Give the pool what each of its types has at least."""
    machines = [known[each] for each in pool.instance_types]
    described = {
        "slots": min(each.vcpus for each in machines),
        "memory": pool.memory or int(USABLE_MEMORY * min(each.memory for each in machines)),
        "gpus": min(each.gpus for each in machines) if pool.gpus is None else pool.gpus,
    }
    return pool.model_copy(update=described)
