import zipfile

import numpy as np
import openpyxl
import pytest
from PIL import Image

from gridburst_agents.backprop.dataset import prepare
from gridburst_agents.backprop.folder import Folder
from gridburst_agents.backprop.images import read_classes
from gridburst_agents.backprop.losslog import Epoch, append_epoch, read_epochs
from gridburst_agents.backprop.npz import read_npz
from gridburst_agents.backprop.tables import read_columns, read_labelled
from gridburst_agents.backprop.training import DecimalMark, Training
from gridburst_agents.errors import WorkloadError


@pytest.fixture
def table(tmp_path):
    def read(text, **options):
        (tmp_path / "t.csv").write_bytes(text.encode(options.get("encoding", "utf-8")))
        return read_labelled(Training(tmp_path / "t.csv", tmp_path, **options))

    return read


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a,b,label\n1234.5,-2,x\n0.25,3e2,7\n", {}),
        ("\ufeffa;b;Label\r\n1.234,5;-2;x\r\n;;\r\n0,25;3,0E+02;7,0\r\n", {}),
        ('Survey of 2024,,\n\na, b ,label\n"1,234.50",\u22122, x \n.25,300,7.0\n', {}),
        ('a,b,label\n"1234,5",-2,x\n"0,25",300,7\n', {}),
        (",a,b,class,\n0,1234.5,-2,x,\n1,0.25,300,7,\n", {}),
        ("kind\ta\tb\n x\t1 234.5\t-2\n7\t0.25\t300\n", {"label": "kind", "encoding": "utf-16"}),
        ("id,a,b,y\nq,1234.5,-2,x\nr,0.25,300,7\n", {"label": "y", "ignore": ("id",)}),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(table, text, options):
    samples = table(text, **options)
    assert samples.x.tolist() == [[1234.5, -2], [0.25, 300]]
    assert (samples.y.tolist(), samples.columns) == (["x", "7"], ("a", "b"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;label\n1.234;x\n2;z\n", "line 2, column 'a': 1.234 could be a fraction or thousands"),
        ('a,label\n"1,234",x\n2,z\n', "1,234 could be a fraction or thousands"),
        ("a;label\n1.5;x\n2,5;z\n", "line 3, column 'a': '2,5' is not a number with a decimal"),
        ("a,label\n1,5,x\n2,z\n", "line 2 has 3 cells"),
        ("a,b,label\n1,,x\n", "line 2, column 'b': the cell is empty"),
        ("a,label\nNaN,x\n", "'NaN' is not a number"),
        ("a,label\n1e999,x\n", "'1e999' is not a number"),
        ("a,label\n02.03.2024,x\n", "'02.03.2024' is not a number"),
        ("a,label\n1,x\n2,\n", "line 3, column 'label': there is no class"),
        ("a,label\n1,x\n2,z\n3,Total\n", "'Total' looks like no sample"),
        ("a,label\n1,x\na,label\n2,z\n", "'label' looks like no sample"),
        ("a,label\n1,cat\n2,Cat\n", "'Cat' is 'cat' above"),
        ("a,a,label\n1,2,x\n", "2 columns named 'a'"),
        ("a,,label\n1,2,x\n", "column 2 has no name"),
        ("1,2,x\n3,4,z\n", "Name it with --label"),
        ("1,2,n\n3,4,y\n5,6,n\n", "needs a header"),
        ("a,label\n", "no rows below its header"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_place(table, text, cause):
    with pytest.raises(WorkloadError, match=cause):
        table(text)


def test_a_workbook_is_read_past_its_cover_sheet_and_loses_no_unnamed_column(tmp_path):
    book, training = openpyxl.Workbook(), Training(tmp_path / "t.xlsx", tmp_path)
    book.active.append(["A cover sheet"])
    sheet = book.create_sheet()
    for row in (["a", "Class"], [1.5, "x"], [2, "z"]):
        sheet.append(row)
    book.save(training.data)
    assert read_labelled(training).x.tolist() == [[1.5], [2]]

    sheet["D3"] = 7
    book.save(training.data)
    with pytest.raises(WorkloadError, match="column 4 has no name"):
        read_labelled(training)


def test_the_decimal_mark_can_be_given(table):
    values = [table("a;label\n1.234;x\n", decimal=mark).x.item() for mark in DecimalMark]
    assert values == [1.234, 1234]


def test_new_rows_are_matched_to_a_models_columns_by_name(tmp_path):
    (tmp_path / "new.csv").write_text("note,b,a\nhello,2,1\n")
    assert read_columns(tmp_path / "new.csv", ["a", "b"], "utf-8", None).x.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.ones((4, 2))}, "no array y"),
        ({"x": np.ones((4, 2)), "y": np.arange(3)}, r"needs the shape \(4,\), not \(3,\)"),
        ({"x": np.ones((2, 2)), "y": np.eye(2)}, "one-hot"),
        ({"x": [[1], [np.nan]], "y": [0, 1]}, r"x\[1\] holds NaN"),
        ({"x": [[1], [2]], "y": [0.5, 1]}, "y must hold classes"),
        ({"x": [[1], [2]], "y": [{}, {}]}, "unsafe to load"),
        ({"x": [[1], [2]], "y": [3, 3]}, "2 samples in 1 class"),
        ({"x": [[1e300], [-1e300]] * 4, "y": [0, 1] * 4}, "too large"),
    ],
)
def test_a_bad_archive_is_refused_and_nothing_is_written(tmp_path, arrays, cause):
    np.savez(tmp_path / "d.npz", **arrays)
    training = Training(tmp_path / "d.npz", tmp_path / "out")
    with pytest.raises(WorkloadError, match=cause):
        prepare(training, Folder.of(training))
    assert not training.out.exists()


def test_an_archive_past_the_limit_is_refused_from_its_header(tmp_path):
    with zipfile.ZipFile(tmp_path / "d.npz", "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(WorkloadError, match="the limit is"):
        read_npz(tmp_path / "d.npz", labelled=False)


def test_held_back_samples_are_of_each_class_and_set_no_scale(tmp_path):
    np.savez(tmp_path / "d.npz", x=np.c_[np.arange(60), np.full(60, 0.1)], y=[5] * 50 + [9] * 10)
    training = Training(tmp_path / "d.npz", tmp_path / "out")
    data = prepare(training, Folder.of(training))
    assert (data.schema.classes, np.bincount(data.test_y).tolist()) == ((5, 9), [10, 2])
    assert len({*data.x[:, 0], *data.test_x[:, 0]}) == 60
    np.testing.assert_allclose([data.x.mean(0), data.x.std(0)], [[0, 0], [1, 0]], atol=1e-6)
    assert isinstance(data.x.base, np.memmap)


def test_images_are_read_as_they_would_be_shown(tmp_path):
    upright = np.array([[0, 100], [200, 255]], np.uint8)
    turn = Image.Exif()
    turn[0x0112] = 6
    see_through = np.dstack([upright * (upright < 255)] * 3 + [255 * (upright < 255)])
    (tmp_path / "grey").mkdir()
    (tmp_path / "grey/.DS_Store").write_text("clutter")
    Image.fromarray(np.rot90(upright)).save(tmp_path / "grey/turned.png", exif=turn)
    Image.fromarray(upright.astype(np.uint16) * 257).save(tmp_path / "grey/deep.png")
    Image.fromarray(see_through.astype(np.uint8)).save(tmp_path / "grey/clear.png")
    Image.fromarray(upright).convert("P").save(tmp_path / "grey/palette.gif")
    assert read_classes(tmp_path, 2).x.tolist() == [upright[..., None].tolist()] * 4

    (tmp_path / "red").mkdir()
    Image.new("RGB", (9, 5), "red").save(tmp_path / "red/wide.bmp")
    samples = read_classes(tmp_path, 2)
    assert (samples.y[-1], samples.x[-1, 0, 0].tolist()) == ("red", [255, 0, 0])

    (tmp_path / "red/cut.png").write_bytes((tmp_path / "grey/deep.png").read_bytes()[:45])
    with pytest.raises(WorkloadError, match=r"red/cut\.png"):
        read_classes(tmp_path, 2)


def test_a_line_cut_short_by_a_dying_node_costs_only_itself(tmp_path):
    log, epochs = tmp_path / "loss.jsonl", [Epoch(n, 1 / n, None, 0.1) for n in (1, 2)]
    append_epoch(log, epochs[0])
    log.write_bytes(log.read_bytes() + b'{"epoch": 2, "lo')
    first, offset = read_epochs(log)
    append_epoch(log, epochs[1])
    assert first + read_epochs(log, offset)[0] == epochs
