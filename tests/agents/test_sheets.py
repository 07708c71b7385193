import openpyxl
import pytest

from gridburst_agents.errors import WorkloadError
from gridburst_agents.sheets import MAX_BYTES, MAX_ROWS, MAX_TITLE_ROWS, read_rows, read_table


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_rows(path, **options)[0]

    return read


@pytest.fixture
def table(tmp_path):
    def read(text, *names, **options):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "t.csv", names, **options)

    return read


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("\ufeffa,b\r\n1,2\r\n", [(1, ["a", "b"]), (2, ["1", "2"])]),
        ("1,5;2,5\n3,5;4,5", [(1, ["1,5", "2,5"]), (2, ["3,5", "4,5"])]),
        ("a,b\nx;y,2\n", [(1, ["a", "b"]), (2, ["x;y", "2"])]),
        ("sep=|\na|b,c\n", [(2, ["a", "b,c"])]),
        ('a,b\r\r,\r"x\ry", 2,,\rz,3', [(1, ["a", "b"]), (4, ["x\ny", "2"]), (6, ["z", "3"])]),
        ("Mine, new\na\tb\nx, y\t2", [(1, ["Mine, new"]), (2, ["a", "b"]), (3, ["x, y", "2"])]),
        ('a\tb\n"x" y\t2\n', [(1, ["a", "b"]), (2, ['"x" y', "2"])]),
        ("a\nx, y\nz\n", [(1, ["a"]), (2, ["x, y"]), (3, ["z"])]),
        ("", []),
    ],
)
def test_rows_keep_their_cells_and_lines(read, text, rows):
    assert read(text) == rows


def test_the_encoding_is_named_and_never_guessed(read):
    content = "本文,札\n".encode("cp932")
    assert read(content, encoding="cp932") == [(1, ["本文", "札"])]
    with pytest.raises(WorkloadError, match="--encoding"):
        read(content)


def test_a_workbook_gives_the_sheet_that_was_showing(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    book.active = book.create_sheet()
    for row in (["a", None, 1.5], [], [2, "x_x000D_\ny"]):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    assert read_rows(tmp_path / "book.xlsx")[0] == [(1, ["a", "", "1.5"]), (3, ["2", "x\ny"])]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ('a,b\n1,2\n"x,2\n3,4\n', "t.csv", "line 3: a quotation mark"),
        ("a,b".encode("utf-16-le"), "t.csv", "NUL"),
        ("a,b", "t.xlsx", "not a workbook"),
        ("a,b", "t.xls", "as .xlsx or CSV"),
        pytest.param("\n" * (MAX_ROWS + 1), "t.csv", "rows, the limit", id="long"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(read, content, name, message):
    with pytest.raises(WorkloadError, match=message):
        read(content, name)


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(WorkloadError, match="256 MiB"):
        read_rows(tmp_path / "big.csv")


@pytest.mark.parametrize(
    "titles",
    ["", "Text\n", "Text,what was posted\n\n", "Made by,Ann,in,May\n", "x\n" * MAX_TITLE_ROWS],
)
def test_the_header_is_found_below_any_title(table, titles):
    found = table(titles + "id, TEXT ,label\n" + "1,text,ok\n" * 30, "text")
    assert (found.header.line, found.column("text")) == (titles.count("\n") + 1, 1)
    assert len(found.rows) == 30


def test_a_row_with_too_many_cells_is_not_taken_for_the_header(table):
    with pytest.raises(WorkloadError, match="line 3 has 4 cells, but the header has 2"):
        table("text,label\na,ok\ncall, text, or write,ok\n", "text")


def test_a_missing_column_is_refused_with_the_nearest_name(table):
    with pytest.raises(WorkloadError, match=r"no column 'lable'.* Is it 'label'"):
        table("Title\ntext,label\na,b\n", "lable")


def test_names_that_differ_only_in_case_are_told_apart_only_on_request(table):
    found = table("Text,text\na,b\n", "text")
    assert found.column("text", prefer_exact=True) == 1
    with pytest.raises(WorkloadError, match="2 columns named 'text'"):
        found.column("text")


def test_a_row_of_values_that_holds_a_columns_name_is_not_taken_for_the_header(tmp_path):
    (path := tmp_path / "wide.csv").write_text("a,label\n1,x,3\n2,label,4\n3,y,5\n4,x,6\n")
    with pytest.raises(WorkloadError, match="line 2 has 3 cells, but the header has 2"):
        read_table(path, ["label"])
