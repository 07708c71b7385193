"""General laws of speed-up with communication (Axak and Lebedkina, 2011)."""

from collections.abc import Sequence

from gridburst_agents.backprop.shares import even_part


def network_amdahl(serial_fraction: float, ranks: int, transfer_fraction: float = 0) -> float:
    """Amdahl's speed-up with transfers. Both fractions are of the time on one rank."""
    return 1 / (serial_fraction + (1 - serial_fraction) / ranks + transfer_fraction)


def task_parallel(
    operations: Sequence[float],
    seconds_per_operation: Sequence[float],
    serial_operations: float = 0,
    transfer_seconds: float = 0,
) -> float:
    """The speed-up when each rank has one task of `operations`, and a barrier awaits the last."""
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
    """The speed-up when whole items are split evenly among ranks, which rises in steps."""
    ranks = len(seconds_per_operation)
    parts = (even_part(items, ranks, rank) for rank in range(ranks))
    tasks = [(part.stop - part.start) * operations_per_item for part in parts]
    return task_parallel(tasks, seconds_per_operation, serial_operations, transfer_seconds)
