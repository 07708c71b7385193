import re
from pathlib import Path

import pytest

from gridburst.common.errors import Invalid
from gridburst.market.auction.reading import MAX_FILE_BYTES, read_book
from tests.market.builders import book, sell

EXAMPLE = Path(__file__).parents[3] / "examples/book.json"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (path := tmp_path / "book.json").write_text(text, encoding=encoding)
        return read_book(path)

    return read


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"k": "0.5"', '"k": "1.5"', "k: it must be less than or equal to 1"),
        ('"k": "0.5"', '"k": 0, "k": 1', "the key 'k' is repeated"),
        ('"value": "12", ', "", "buys[0].value: it is missing"),
        ('"value": "12"', '"valeu": "12"', "buys[0].valeu: there is no such key"),
        ('"value": "12"', '"\\u001b[2J": 1', "buys[0]['\\x1b[2J']: there is no such key"),
        ('"12"', "NaN", "buys[0].value: it must be a finite number"),
        ('"12"', '"-1"', "buys[0].value: it must be greater than or equal to 0"),
        ('"12"', '"1,200"', "buys[0].value: write a plain number"),
        ('"12"', "true", "buys[0].value: write a number"),
        ('"12"', "1e999999999", "buys[0].value: it must be less than"),
        ('"12"', "1e-999999999", "buys[0].value: write at most 6 decimal places"),
        ('"12"', "1e" + "9" * 30, "out of range"),
        ('"quantity": 32', '"quantity": 0', "sells[0].quantity: it must be greater than 0"),
        ('"first_slot": 0', '"first_slot": true', "sells[0].first_slot: write a whole number"),
        ('"first_slot": 0', '"first_slot": 6', "sells[0]: last_slot 5 is before first_slot 6"),
        ('"last_slot": 5', '"last_slot": 999999999', "a window has at most 10,000 slots"),
        ('"length": 2', '"length": 3', "buys[0].items[0]: length 3 does not fit slots 0 to 1"),
        ('"last_slot": 5, "length": 3', '"last_slot": 1999, "length": 999', "limit is 250,000"),
        ('"cpu"', '"CPU "', "the services 'CPU ' and 'cpu' look alike"),
        ('"climate"', '"genomics"', "2 buys have the id 'genomics'"),
        ('"sells": [', '"sells": [,', "line 3 column 13"),
    ],
)
def test_a_mistake_is_named_with_its_place(read, old, new, message):
    with pytest.raises(Invalid, match=re.escape(message)):
        read(EXAMPLE.read_text().replace(old, new, 1))


def test_a_file_past_a_limit_is_refused(read):
    with pytest.raises(Invalid, match="nested too deeply"):
        read("[" * 1_000_000)
    with pytest.raises(Invalid, match="over 16 MiB"):
        read(" " * (MAX_FILE_BYTES + 1))
    many = ",".join([sell("s", 1, 1).model_dump_json()] * 10_001)
    with pytest.raises(Invalid, match="sells: list at most 10,000"):
        read(f'{{"sells": [{many}], "buys": []}}')


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_book_saved_on_windows_reads_the_same(read, encoding):
    assert read(EXAMPLE.read_text().replace("\n", "\r\n"), encoding) == read_book(EXAMPLE)


def test_a_bare_number_is_read_exactly(read):
    assert read(EXAMPLE.read_text().replace('"0.02"', "0.02")) == read_book(EXAMPLE)


def test_a_book_reads_back_as_it_was_written(read):
    orders = book(sell("007", "2.5", "0.000001", service="größe"))
    assert read(orders.model_dump_json()) == orders
