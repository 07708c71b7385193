"""However the accounting file is rotated or trimmed, no line is lost."""

import gzip
import tracemalloc

import pytest

from gridburst.common.errors import Unavailable
from gridburst.grid import accounting_files
from gridburst.grid.accounting_files import Cursor, end_of, lines_after

HEADER = "# Version: 8.1.9\n"


def lines(*numbers):
    return "".join(f"all.q:host:job {number}\n" for number in numbers)


def append(file, text):
    with file.open("a") as stream:
        stream.write(text)


def after(file, cursor):
    return [int(line.split()[-1]) for line in lines_after(file, cursor) if line[:1] != b"#"]


def renamed(file):
    file.rename(file.with_name("accounting.0"))
    file.write_text(HEADER)


def compressed(file):
    file.with_name("accounting.1.gz").write_bytes(gzip.compress(file.read_bytes()))
    file.write_text("")


def moved_to_a_folder(file):
    (file.parent / "old").mkdir()
    file.rename(file.parent / "old/accounting-20260310")


def trimmed(file):
    file.write_text(HEADER + "".join(file.read_text().splitlines(keepends=True)[3:]))


@pytest.fixture
def file(tmp_path):
    (tmp_path / "accounting").write_text(HEADER + lines(1, 2, 3))
    return tmp_path / "accounting"


@pytest.mark.parametrize("change", [renamed, compressed, moved_to_a_folder, trimmed])
@pytest.mark.parametrize("later", [[6], range(6, 50)], ids=["shorter", "longer"])
def test_reading_goes_on_from_the_same_line(file, change, later):
    cursor = end_of(file)
    append(file, lines(4, 5))
    change(file)
    append(file, lines(*later))
    assert after(file, cursor) == [4, 5, *later]


def test_a_half_written_line_is_read_once_it_is_whole(file):
    append(file, lines(4)[:9])
    cursor = end_of(file)
    assert after(file, cursor) == []
    append(file, lines(4)[9:])
    assert after(file, cursor) == [4]


def test_a_file_that_is_missing_for_a_while_loses_nothing(file):
    cursor, text = end_of(file), file.read_text()
    file.unlink()
    assert end_of(file) is None
    with pytest.raises(Unavailable, match="is missing"):
        after(file, cursor)
    file.write_text(text + lines(4))
    assert after(file, cursor) == [4]


def test_a_new_cell_has_no_file_and_no_fault(tmp_path):
    assert after(tmp_path / "accounting", Cursor()) == []


def test_a_file_whose_place_is_lost_is_not_held_in_memory(file):
    cursor = end_of(file)
    file.write_text(f"{'x' * 1000}\n" * 20_000)
    tracemalloc.start()
    count = sum(1 for _ in lines_after(file, cursor))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < file.stat().st_size / 20) == (20_000, True)


def test_a_damaged_copy_is_waited_for_and_then_passed_over(file, monkeypatch):
    cursor = end_of(file)
    file.with_name("accounting.0.gz").write_bytes(gzip.compress(file.read_bytes())[:-9])
    file.write_text(lines(9))
    monkeypatch.setattr(accounting_files, "COMPRESSING_NS", 10**15)
    with pytest.raises(Unavailable):
        after(file, cursor._replace(last_line="gone\n"))
    monkeypatch.setattr(accounting_files, "COMPRESSING_NS", -(10**15))
    assert after(file, cursor) == [9]
