"""Time the clearing of 1,000 orders over 24 slots: `python -m benchmarks.market`.

Each book is cleared until its proven gap is 1%, or for 14 s. The time is the wall time of `clear`,
from the book to the priced fills, so run it on a quiet machine.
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
EFFORT = Effort(seconds=14, gap=0.01)
WINDOWS = {"tight": (0, False), "flexible": (4, False), "contiguous": (4, True)}
"""The most spare slots in a window, and whether the work must run unbroken."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=1000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--windows", choices=WINDOWS, nargs="+", default=list(WINDOWS))
    options = parser.parse_args()
    print("| Windows | Seed | Time | Proven gap | Buys that win | Greedy's welfare |")
    print("|---|---:|---:|---:|---:|---:|")
    for windows in options.windows:
        for seed in options.seeds:
            book = make_book(Random(seed), options.orders, *WINDOWS[windows])
            print(f"| {windows} | {seed} | {measure(book)} |", flush=True)


def measure(book: Book) -> str:
    began = time.perf_counter()
    outcome = clear(book, EFFORT)
    seconds = time.perf_counter() - began
    greedy = clear(book, Effort(seconds=0))
    return (
        f"{seconds:.1f} s | {outcome.gap:.2%} | "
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
