"""Time the clearing of 1,000 orders over 24 slots: `python -m benchmarks.market`.

Each book is cleared until its proven gap is 1%, with a limit of 15 s. The times are those of
`clear`, from the book to the priced fills. With `--gap 0`, only the limit stops the search.
"""

import argparse
import time
from decimal import Decimal
from random import Random

from gridburst.market.auction.clearing import clear
from gridburst.market.auction.orders import Book, Buy, Item, Sell
from gridburst.market.auction.solver import Effort

SLOTS = 24
SERVICES = "ABCDE"
WINDOWS = {"tight": (0, False), "flexible": (4, False), "contiguous": (4, True)}
"""The most spare slots in a window, and whether the work must run unbroken."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=1000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--windows", choices=WINDOWS, nargs="+", default=list(WINDOWS))
    parser.add_argument("--time-limit", type=float, default=15, metavar="SECONDS")
    parser.add_argument("--gap", type=float, default=1, metavar="PERCENT")
    options = parser.parse_args()
    effort = Effort(seconds=options.time_limit, gap=options.gap / 100)
    print("| Windows | Seed | Time | CPU | Proven gap | Buys that win | Greedy's welfare |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for windows in options.windows:
        for seed in options.seeds:
            book = make_book(Random(seed), options.orders, *WINDOWS[windows])
            print(f"| {windows} | {seed} | {measure(book, effort)} |", flush=True)


def measure(book: Book, effort: Effort) -> str:
    began, cpu_before = time.perf_counter(), time.process_time()
    outcome = clear(book, effort)
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu_before
    greedy = clear(book, Effort(seconds=0))
    return (
        f"{seconds:.1f} s | {cpu:.1f} s | {outcome.gap:.2%} | "
        f"{len(outcome.payments) / len(book.buys):.0%} | {greedy.welfare / outcome.welfare:.1%}"
    )


def make_book(random: Random, orders: int, most_spare: int, contiguous: bool) -> Book:
    def price(low: int, high: int) -> Decimal:
        return Decimal(random.randint(low * 100, high * 100)) / 100

    def sell(number: int) -> Sell:
        return Sell(
            id=f"seller{number}",
            service=random.choice(SERVICES),
            quantity=random.randint(5, 20),
            first_slot=0,
            last_slot=SLOTS - 1,
            unit_price=price(1, 2),
        )

    def item(service: str) -> Item:
        length = random.randint(1, 8)
        window = length + random.randint(0, most_spare)
        first = random.randint(0, SLOTS - window)
        return Item(
            service=service,
            quantity=random.randint(1, 20),
            first_slot=first,
            last_slot=first + window - 1,
            length=length,
            contiguous=contiguous,
        )

    def buy(number: int) -> Buy:
        items = [item(service) for service in random.sample(SERVICES, random.randint(1, 3))]
        volume = sum(each.quantity * each.length for each in items)
        return Buy(id=f"buyer{number}", value=volume * price(2, 4), items=items)

    sellers = orders // 5
    return Book(sells=map(sell, range(sellers)), buys=map(buy, range(orders - sellers)))


if __name__ == "__main__":
    main()
