import csv
import json
from collections import Counter

import openpyxl
import pytest

from gridburst_agents.errors import WorkloadError
from gridburst_agents.sheets import folded
from gridburst_agents.survey.grid import Grid, read_grid
from gridburst_agents.survey.posts import Post, read_labelled, read_texts
from gridburst_agents.survey.split import split_posts
from tests.survey.builders import POSTS


@pytest.fixture
def saved(tmp_path):
    def save(content, name="posts.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("delimiter", "encoding"), [(",", "utf-8-sig"), (";", "cp932"), ("\t", "utf-16")]
)
def test_the_sample_reads_the_same_however_a_spreadsheet_saves_it(tmp_path, delimiter, encoding):
    with (tmp_path / "p.csv").open("w", encoding=encoding, newline="") as file:
        rows = [["Posts, labelled", ""], [], [" Label", "TEXT"], *(post[::-1] for post in POSTS)]
        csv.writer(file, delimiter=delimiter).writerows([*rows, ["", ""]])
    given = encoding.removesuffix("-sig")
    assert read_labelled(tmp_path / "p.csv", "text", "label", given).posts == POSTS


def test_the_sample_reads_the_same_as_a_workbook_and_as_json_lines(tmp_path, saved):
    book = openpyxl.Workbook()
    book.active.append(["A cover sheet"])
    sheet = book.create_sheet()
    for row in [["text"], ["text", "label"], *POSTS]:
        sheet.append(list(row))
    book.save(tmp_path / "p.xlsx")
    lines = saved("\n\n".join(json.dumps(post._asdict()) for post in POSTS), "p.jsonl")
    for path in (tmp_path / "p.xlsx", lines):
        assert read_labelled(path, "text", "label").posts == POSTS


def test_a_label_takes_its_commonest_spelling_and_unfinished_rows_are_listed(saved):
    found = read_labelled(saved("text,label\na,OK\nb,ok\nc,\n,ok\nd, ok\n"), "text", "label")
    assert found.posts == [("a", "ok"), ("b", "ok"), ("d", "ok")]
    assert found.skipped_lines == [4, 5]


def test_json_numbers_are_labels_and_missing_values_are_not(saved):
    lines = (f'{{"text": "a", "label": {label}}}' for label in ("1", "1.0", "0", "NaN", "null"))
    found = read_labelled(saved("\n".join(lines), "p.jsonl"), "text", "label")
    assert ([post.label for post in found.posts], found.skipped_lines) == (["1", "1", "0"], [4, 5])


def test_a_row_with_no_text_keeps_its_place_among_those_to_classify(saved):
    assert read_texts(saved("id,text\n1,a\n\n2,\n3,c"), "text") == {2: "a", 4: "", 5: "c"}


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("Title\nbody,label\na,b", "p.csv", "no column 'text'. Choose among 'body', 'label'"),
        ("text,label,label\na,b,c", "p.csv", "2 columns named 'label'"),
        ("text,label\na,b\nc, d,e", "p.csv", "line 3 has 3 cells"),
        ("text,label\n", "p.csv", "no posts"),
        pytest.param("text,label\n" + "a" * 100_001 + ",b", "p.csv", "line 2: the post", id="long"),
        ("text,label\n" + "".join(f"a,{n}\n" for n in range(51)), "p.csv", "51 different values"),
        ('{"text": "a"}', "p.jsonl", "no column 'label'"),
        ('{"text": "a", "label": "b"}\n{"text"', "p.jsonl", "line 2 is not a JSON object"),
        ('{"text": "a", "label": ["b"]}', "p.jsonl", "'label' holds several values"),
    ],
)
def test_bad_posts_are_refused_with_the_cause(saved, content, name, message):
    with pytest.raises(WorkloadError, match=message):
        read_labelled(saved(content, name), "text", "label")


def test_a_single_class_or_a_small_one_is_named():
    with pytest.raises(WorkloadError, match="Every post is labelled 'ok'"):
        split_posts([post for post in POSTS if post.label == "ok"], 0)
    with pytest.raises(WorkloadError, match="'spam' has 1"):
        split_posts(POSTS + [Post("Buy now", "spam")] * 9, 0)


def test_shares_are_nested_and_stratified():
    split = split_posts([Post(str(n), "rare" if n < 100 else "usual") for n in range(1000)], 0)
    for percent in range(10, 101, 10):
        rows = split.training(percent)
        assert set(split.training(percent - 10)) < set(rows)
        counts = Counter(split.labels[row] for row in rows)
        assert counts == {"rare": 70 * percent // 100, "usual": 630 * percent // 100}
    assert split.training() + split.validation + split.test == list(range(1000))
    assert Counter(split.labels[row] for row in split.test) == {"rare": 15, "usual": 135}


def test_duplicates_stay_on_one_side_whatever_their_case_spacing_and_label():
    split = split_posts(POSTS * 2 + [Post(f" {post.text.upper()}", "ok") for post in POSTS], 0)
    sides = (split.training(), split.validation, split.test)
    assert sum(len({folded(split.texts[row]) for row in side}) for side in sides) == len(POSTS)


def test_the_split_follows_the_seed_and_not_the_order_of_rows():
    assert split_posts(POSTS, 0) == split_posts(POSTS[::-1], 0) != split_posts(POSTS, 1)


def test_a_grid_file_changes_only_its_keys_and_always_reaches_all_the_data(saved):
    grid = read_grid(saved("c = 3\npercent = [50, 20, 50]", "grid.toml"))
    assert (grid.c, grid.percent, grid.features) == ((3,), (20, 50, 100), Grid().features)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("gamma = [1]", "'gamma': there is no such key"),
        ("c = [0]", "'c': Input should be greater"),
        ("c = []", "at least one"),
        ('features = "char4-2"', "word1-2"),
        ("c = [1", "not TOML"),
        pytest.param(f"c = {list(range(1, 200))}", "23,880 fits", id="large"),
    ],
)
def test_a_bad_grid_is_refused_with_the_cause(saved, content, message):
    with pytest.raises(WorkloadError, match=message):
        read_grid(saved(content, "grid.toml"))
