"""The docs' examples and links, and the apps in examples/."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import time

import pytest
from google.protobuf import json_format

from hushtally import load_registry
from hushtally_cli.main import build_parser
from hushtally_core.periods import period_start
from hushtally_curator import Dataset
from hushtally_proto.v1 import collector_pb2 as wire
from tests.rigs.collectors import accepted, stored_counts, stored_reports
from tests.rigs.network import free_port
from tests.rigs.programs import ROOT

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))}
EXAMPLES = ROOT / "examples"
DEFAULT = "127.0.0.1:50051"


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", PAGES[page].read_text())


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    found = (re.sub(r" > \S+$", "", line) for line in lines if line.startswith("hushtally "))
    return [shlex.split(line, comments=True)[1:] for line in found]


def python(*arguments, **options):
    command = [sys.executable, "-W", "error", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere_and_commands_parse(page):
    for target, anchor in re.findall(r"\]\(([^)#:]+)(?:#([^)]+))?\)", PAGES[page].read_text()):
        path = PAGES[page].parent / target
        assert path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
    for words in commands(page):
        assert build_parser().parse_args(words).run


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples_run(page, cli, serve, sqlite, tmp_path):
    cli("init")
    (tmp_path / "truth.csv").write_text("value,count\nsearch,3\n")
    address = serve(load_registry("metrics.toml"), sqlite).address
    for block in blocks(page, "python"):
        python("-c", block.replace(DEFAULT, address))


def test_the_readmes_first_metric(cli, serve, sqlite):
    """False-alarm rate: under 1e-12. The margin is over 7 standard errors."""
    (make_events,) = re.findall(r"(?m)^python( -c .*)", PAGES["README.md"].read_text())
    subprocess.run(shlex.quote(sys.executable) + make_events, shell=True, check=True)
    for words in commands("README.md"):
        if words[0] == "serve":
            address = serve(load_registry(words[1]), sqlite).address
        else:
            found = cli.json(*words, *(("--to", address) if words[0] == "replay" else ()))
    shares = [each["share"] for each in found["estimates"]]
    assert shares == pytest.approx([0.6, 0.3, 0.1, 0], abs=0.05)


def test_the_registry_pages_example_and_the_starters_comments_load(cli, tmp_path):
    cli("init")
    starter = (tmp_path / "metrics.toml").read_text()
    head, mark, tail = starter.partition("# [metrics.home_page]")
    for text in (*blocks("registry.md", "toml"), head + re.sub(r"(?m)^# ", "", mark + tail)):
        (tmp_path / "r.toml").write_text(text)
        assert list(load_registry("r.toml"))[:2] == ["feature", "home_page"]


@pytest.mark.parametrize("page", ["numbers.md", "long-lists.md", "unknown-strings.md"])
def test_each_kinds_example_loads(page, tmp_path):
    (tmp_path / "products.txt").write_text("a\nb\n")
    (tmp_path / "r.toml").write_text('app = "a"\n' + blocks(page, "toml")[0])
    assert len(load_registry("r.toml")) == 1


def test_the_protocols_call_by_hand_is_accepted(serve, sqlite):
    registry = load_registry(EXAMPLES / "metrics.toml")
    body = "cat <<END" + blocks("protocol.md", "sh")[0].partition("<<END")[2]
    text = subprocess.run(["sh", "-c", body], capture_output=True, check=True).stdout
    request = json_format.ParseDict(json.loads(text), wire.SubmitRequest())
    assert request.batches[0].period_start == period_start("day", time.time())
    assert accepted(serve(registry, sqlite).address, *request.batches)
    assert stored_counts(sqlite, registry["feature"])[:, 0].tolist() == [2, 0, 1, 0]


def test_the_command_line_example_queues_offline_and_opts_out(serve, sqlite, tmp_path):
    registry, down = load_registry(EXAMPLES / "metrics.toml"), f"127.0.0.1:{free_port()}"
    # The example's own deadline is short, and no test may depend on this machine's speed.
    patient = (EXAMPLES / "command_line_app.py").read_text().replace("timeout=0.5", "timeout=60")
    (tmp_path / "app.py").write_text(patient)
    (tmp_path / "metrics.toml").write_bytes((EXAMPLES / "metrics.toml").read_bytes())
    up, home = serve(registry, sqlite).address, os.environ | {"HOME": str(tmp_path)}
    python("app.py", "search", "--collector", down, env=home)
    assert "is on" in python("app.py", "share", "--collector", up, env=home)
    assert "is off" in python("app.py", "share", "--telemetry", "off", "--collector", up, env=home)
    assert stored_reports(sqlite, registry["feature"]) == 2


def test_the_asyncio_example(serve, sqlite, tmp_path):
    address = serve(load_registry(EXAMPLES / "metrics.toml"), sqlite).address
    home = os.environ | {"HOME": str(tmp_path)}
    out = python(EXAMPLES / "asyncio_app.py", address, input="search\n" * 5, env=home)
    assert "recorded=7, sent=5, queued=1, over_budget=1, dropped=0" in out


@pytest.mark.slow
def test_the_synthetic_table_passes_its_check_and_a_noisy_one_fails_it(tmp_path):
    """False-alarm rate: under 1e-9. Sampling alone leaves a gap of about 0.01."""
    (tmp_path / "people.csv").write_text(python(EXAMPLES / "people.py"))
    columns = (EXAMPLES / "columns.toml").read_text()
    (tmp_path / "people.toml").write_text('source = "people.csv"\n' + columns)
    gaps = {}
    for epsilon in (5, 0.001):
        out = python(
            EXAMPLES / "synthetic.py", "people.toml", f"{epsilon}.csv", "--epsilon", epsilon
        )
        gaps[epsilon] = [float(line.split()[1]) for line in out.splitlines()[3:]]
    assert (len(gaps[5]), max(gaps[5]) < 0.06 < max(gaps[0.001])) == (7, True)
    assert "differs" in out
    with Dataset(tmp_path / "people.toml") as dataset:
        left = dataset.budget().remaining
        for words in (["no/such.csv"], ["more.csv", "--epsilon", "6"], ["5.csv"]):
            command = [sys.executable, EXAMPLES / "synthetic.py", "people.toml", *words]
            assert subprocess.run(command, capture_output=True).returncode == 2
        assert dataset.budget().remaining == left


def leaves(parser, words=()):
    groups = [each for each in parser._actions if each.nargs == argparse.PARSER]
    if not groups:
        yield " ".join(words), parser
    for name, child in groups[0].choices.items() if groups else ():
        yield from leaves(child, (*words, name))


def test_every_command_is_in_the_reference_takes_format_and_explains_its_arguments():
    for name, parser in leaves(build_parser()):
        assert re.search(rf"(?m)^\|[^|]*`{name}[ `]", PAGES["commands.md"].read_text()), name
        assert any("--format" in each.option_strings for each in parser._actions), name
        assert all(each.help for each in parser._actions), name
