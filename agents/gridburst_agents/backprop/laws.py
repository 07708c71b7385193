"""General laws of speed-up with communication (Axak and Lebedkina, 2011)."""

from collections.abc import Sequence

from gridburst_agents.backprop.shares import even_part


def network_amdahl(serial_fraction: float, ranks: int, transfer_fraction: float = 0) -> float:
    """For work that divides perfectly. Both fractions are of the time on one rank."""
    return 1 / (serial_fraction + (1 - serial_fraction) / ranks + transfer_fraction)


def task_parallel(
    operations: Sequence[float],
    seconds_per_operation: Sequence[float],
    serial_operations: float = 0,
    transfer_seconds: float = 0,
) -> float:
    """Each rank has a task of so many operations, and a barrier waits for the busiest."""
    first = seconds_per_operation[0]
    busiest = max(n * each for n, each in zip(operations, seconds_per_operation, strict=True))
    alone = (sum(operations) + serial_operations) * first
    return alone / (busiest + serial_operations * first + transfer_seconds)


def data_parallel(
    items: int,
    operations_per_item: float,
    seconds_per_operation: Sequence[float],
    serial_operations: float = 0,
    transfer_seconds: float = 0,
) -> float:
    """Whole items are dealt out evenly, so speed-up rises in steps."""
    ranks = len(seconds_per_operation)
    parts = (even_part(items, ranks, rank) for rank in range(ranks))
    tasks = [(part.stop - part.start) * operations_per_item for part in parts]
    return task_parallel(tasks, seconds_per_operation, serial_operations, transfer_seconds)
