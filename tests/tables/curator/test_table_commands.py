import csv
import gzip
import os
from pathlib import Path

import pytest

from hushtally import InputError
from hushtally_curator import read_hierarchy
from tests.rigs.browsers import PHONE, browser_page, overflows

SCRIPT = "<script>alert(1)</script>"
ROWS = [
    [
        f"{n:04d}",
        "" if n % 7 == 0 else str(20 + n % 50),
        "fm"[n % 2],
        "1.50",
        SCRIPT if n % 3 else "ok",
    ]
    for n in range(300)
]
HEADER = ["id", "age", "sex", "fee, net", SCRIPT]
NOISE = ("table", "privatize", "in.csv", "--column", "age", "--range", "-5:100", "--epsilon", 1)
CLASSES = ("table", "anonymize", "in.csv", "--quasi", "age,sex", "--k", 5)


def write(rows):
    with Path("in.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def read(name="out.csv"):
    return list(csv.reader(Path(name).read_text().splitlines()))


@pytest.fixture(autouse=True)
def _table(_isolated):
    write([HEADER, *ROWS])


def test_privatize_changes_only_the_filled_cells_of_its_columns(cli):
    done = cli(*NOISE, "--out", "out.csv")
    header, *rows = read()
    assert header == HEADER
    assert [[r[0], bool(r[1]), *r[2:]] for r in rows] == [[r[0], bool(r[1]), *r[2:]] for r in ROWS]
    assert max(abs(float(row[1] or 0)) for row in rows) > 100  # fails under 1 time in 10**30
    assert ("owner only" in done.out, "not protected" in done.err, "sex" in done.err) == (True,) * 3


@pytest.mark.slow
def test_the_owners_page_draws_offline(cli, tmp_path):
    more = ("--column", SCRIPT, "--categories", f"ok,{SCRIPT}", "--report", "r.html")
    found = cli.json(*NOISE, *more, "--out", "out.csv")
    assert [round(each["epsilon"], 9) for each in found["columns"]] == [0.5, 0.5]
    with browser_page(viewport=PHONE) as page:
        page.goto((tmp_path / "r.html").as_uri())
        page.locator("#errors-1 .point").first.wait_for(state="attached")
        assert (page.locator("#boxes-0 path.box").count(), page.locator(".chart").count()) == (2, 5)
        assert (
            "owner only" in page.inner_text(".owner"),
            page.locator("h2").last.inner_text(),
        ) == (True, SCRIPT)
        assert (page.trouble, overflows(page), len(page.fetched)) == ([], False, 1)


@pytest.mark.slow
def test_risk_confirms_what_anonymize_wrote(cli):
    Path("sex.csv").write_text("f;person;*\nm;person;*\n")
    protect = ("--sensitive", SCRIPT, "--l", 2, "--t", 0.2, "--hierarchy", "sex=sex.csv")
    found = cli.json(*CLASSES, *protect, "--drop", 'id,"fee, net"', "--out", "out.tsv.gz")
    again = cli.json("table", "risk", "out.tsv.gz", "--quasi", "age,sex", "--sensitive", SCRIPT)
    assert again.items() <= found.items()
    assert (again["rows"], again["k"] >= 5, again["l"], again["t"] <= 0.2) == (300, True, 2, True)
    assert gzip.decompress(Path("out.tsv.gz").read_bytes()).startswith(b"age\tsex\t<script>")
    assert cli.json("table", "risk", "in.csv", "--quasi", "id")["unique_rows"] == 300
    assert "not differential privacy" in cli(*CLASSES, "--out", "out.csv").out


def test_formulas_are_guarded_unless_exact_and_numbers_never(cli):
    cells = ["=1+1", "@x", "-5", "+44 20 7946", "-"]
    write([["age", "note"], *(["1", cell] for cell in cells)])
    assert "2 cells" in cli(*NOISE, "--out", "out.csv").err
    assert [row[1] for row in read()[1:]] == ["'=1+1", "'@x", *cells[2:]]
    cli(*NOISE, "--out", "out.csv", "--exact")
    assert [row[1] for row in read()[1:]] == cells


@pytest.mark.parametrize("command", [NOISE, CLASSES])
def test_the_input_is_never_replaced_under_any_name(cli, command):
    Path("soft.csv").symlink_to("in.csv")
    os.link("in.csv", "hard.csv")
    for name in ("in.csv", "./in.csv", "soft.csv", "hard.csv"):
        assert "would replace" in cli(*command, "--out", name).err
    assert cli(*NOISE, "--out", "out.csv", "--report", "in.csv").status == 2
    assert read("in.csv") == [HEADER, *ROWS]


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(cli, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    Path("out.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space" in cli(*CLASSES, "--out", "out.csv").err
    assert (read(), sorted(each.name for each in Path().iterdir())) == (
        [["old"]],
        ["in.csv", "out.csv"],
    )


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ((*NOISE[:5], "--epsilon", 1), "its own --range"),
        ((*NOISE[:6], "0-100", "--epsilon", 1), "LOW:HIGH"),
        ((*CLASSES[:4], "agee", "--k", 5), "Did you mean 'age'"),
        ((*CLASSES[:6], 301), "only 300 rows"),
        ((*CLASSES, "--hierarchy", "sex"), "COLUMN=FILE"),
        ((*CLASSES, "--max-suppressed", 5), "fraction"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(cli, command, says):
    done = cli(*command, "--out", "out.csv")
    assert (done.status, says in done.err, Path("out.csv").exists()) == (2, True, False)


def test_a_group_spelt_two_ways_in_a_hierarchy_is_refused(tmp_path):
    (path := tmp_path / "h.csv").write_text("BA;Degree;*\nMA;degree;*\n")
    with pytest.raises(InputError, match=r"2: the group 'degree' differs from 'Degree'"):
        read_hierarchy(path)
    path.write_text("BA;Degree;degree\nMA;Degree;degree\n")
    assert read_hierarchy(path)["MA"] == ("Degree", "degree")


def test_accents_match_in_a_hierarchy_however_each_file_encodes_them(cli):
    one, two = "\u00e9", "e\u0301"
    Path("t.csv").write_text(f"town,n\nc{one},1\nd{two},2\nx,3\ny,4\n")
    Path("h.csv").write_text(f"c{two};G{one};*\nd{one};G{two};*\nx;H;*\ny;H;*\n")
    flags = ("--quasi", "town", "--k", 2, "--hierarchy", "town=h.csv", "--out", "out.csv")
    assert cli("table", "anonymize", "t.csv", *flags).status == 0
    rows = sorted(Path("out.csv").read_text().splitlines()[1:])
    assert rows == [f"G{one},1", f"G{one},2", "H,3", "H,4"]
