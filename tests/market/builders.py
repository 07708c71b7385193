from gridburst.market.auction.orders import Book, Buy, Item, Sell


def sell(name, quantity, price, slots=(0, 0), service="A"):
    first, last = slots
    return Sell(
        id=name,
        service=service,
        quantity=quantity,
        first_slot=first,
        last_slot=last,
        unit_price=price,
    )


def item(quantity, slots=(0, 0), service="A", length=None, contiguous=False):
    first, last = slots
    return Item(
        service=service,
        quantity=quantity,
        first_slot=first,
        last_slot=last,
        length=length or last - first + 1,
        contiguous=contiguous,
    )


def buy(name, value, *items):
    return Buy(id=name, value=value, items=items)


def book(*orders, k="0.5"):
    sells = [order for order in orders if isinstance(order, Sell)]
    return Book(k=k, sells=sells, buys=[order for order in orders if isinstance(order, Buy)])


def knapsack(scale=1):
    """Greedy takes the densest bid, which blocks two that are together worth more."""
    return book(
        sell("s", 10, 0),
        buy("dense", 7 * scale, item(6)),
        buy("left", 5 * scale, item(5)),
        buy("right", 5 * scale, item(5)),
    )
