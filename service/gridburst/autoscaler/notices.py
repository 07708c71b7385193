"""What people are told, and who is told it."""

from gridburst.autoscaler.decision.snapshot import PoolHealth
from gridburst.notify.outbox import Notice


def breaker(failures: int, cause: str) -> Notice:
    text = f"The last: {cause}. Read its console, mend the cause, and run `gridburst resume`."
    title = f"Buying has stopped: {failures} nodes in a row failed to join"
    return Notice("breaker.tripped", title, text, "/nodes?all=true", to_admins=True)


def pool_stopped(pool: str, health: PoolHealth) -> Notice:
    title = f"Pool {pool} has stopped: {health.useless_nodes} nodes in a row finished no job"
    text = f"The last was {health.cause}. Mend the cause, and run `gridburst resume`."
    return Notice("breaker.tripped", title, text, "/nodes?all=true", to_admins=True)


def cut_short(job: int, owner: str, cause: str) -> Notice:
    text = (
        f"{cause}. Its output may be incomplete, so jobs that depend on it go on waiting. "
        f"`qrls {job}` runs it again from the start; `qdel {job}` gives it up, and lets them run."
    )
    return Notice("job.cut_short", f"Job {job} was cut short, and is held", text, "/", [owner])
