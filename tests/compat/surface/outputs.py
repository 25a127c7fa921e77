"""Runs each command on small inputs, and notes its exit status, JSON keys and CSV header.

The commands run in order, in one folder, so a later one may use what an earlier one wrote.
"""

import json
from contextlib import contextmanager

import hushtally
from tests.compat import reports
from tests.compat.command import run, unreachable_address
from tests.compat.inputs import in_folder_of_inputs
from tests.compat.surface.json_keys import keys_of

# Each line is run with `--format json`. One that ends in +csv is also run with `--format csv`.
TELEMETRY = """
init starter.toml
check metrics.toml +csv
audit one-metric.toml --samples 100 +csv
inspect device
plan --categories 10 --epsilon 2 --reports 1000 +csv
plan --range 0:100 --epsilon 2 --error 1 +csv
plan --max-bytes 8 --epsilon 4 --reports 100000 +csv
compare --counts words.csv --reports 1000 --epsilon 2 --mechanism rr,oue --runs 2 --seed 1 +csv
replay events.csv --registry metrics.toml --metric oue --value word --device user --to {collector}
replay events.csv --registry metrics.toml --metric hybrid --value number --to {collector}
replay events.csv --registry metrics.toml --metric rappor --value word --to {collector}
replay events.csv --registry metrics.toml --metric discover --value word --to {collector}
estimate oue --truth words.csv --top 2 +csv
estimate oue --by platform --app notes --from {before} --until {after} +csv
estimate hybrid --truth numbers.csv +csv
estimate hybrid --by day --where platform=mac +csv
estimate rappor +csv
estimate discover --candidates candidates.txt +csv
diff oue --before {before} --after {after} +csv
diff hybrid --before {before}..{before} --after {after} +csv
diff rappor --before {before} --after {after} +csv
diff discover --before {before} --after {after} --candidates candidates.txt +csv
status +csv
export backup.jsonl.gz
import backup.jsonl.gz --store restored
retire rr --all --store restored
retire rr --all --undo --store restored
rappor decode --params params.csv --counts counts.csv --map map.csv +csv
rappor decode --params params.csv --reports reports.csv --candidates candidates.txt +csv
advise --holders 0 --want statistics --people 100000 --columns 1
advise --holders 1 --want rows --people 20000 --columns 5
advise --holders 3 --want model --people 20000 --columns 5
"""

TABLES = """
table privatize people.csv --column age --range 0:100 --column ill --categories no,yes \
--epsilon 2 --out noisy.csv
table risk people.csv --quasi age,town --sensitive ill
table anonymize people.csv --quasi age,town --k 5 --sensitive smoker --l 2 --drop id \
--hierarchy town=towns.csv --out shared.csv
table init draft.csv
table refresh people.toml
table query people.toml 'SELECT town, COUNT(*), AVG(age) FROM data GROUP BY town' --epsilon 9 +csv
table query people.toml 'SELECT MODE(town) FROM data' --epsilon 1 --analyst ann
table query people.toml 'SELECT SUM(age) FROM data' --error 500 --explain +csv
table budget people.toml +csv
table token people.toml ann
table token people.toml ann --revoke
sites itemsets baskets.txt --items items.txt --top 4 --epsilon 100 --schema columns.toml +csv
sites tree north.csv south.csv --schema columns.toml --label ill --epsilon 100 --depth 1 \
--test test.csv --out tree.json
sites predict tree.json test.csv --test test.csv +csv
sites predict tree.json test.csv --id id +csv
sites budget north.csv south.csv --schema columns.toml +csv
"""

# Only the exit status of these lines is noted.
STATUSES = """
--help
--version
table query --help
no-such-command
table
check
check metrics.toml --no-such-flag
check missing.toml
check broken.toml
init metrics.toml
plan --categories 10 --epsilon 2
estimate no_such_metric
estimate oue --store missing
import words.csv
export words.csv
inspect missing
aggregate --store hushtally-data
status --store redis://{unreachable}
serve metrics.toml --listen {collector}
table query people.toml 'DELETE FROM data' --epsilon 1
table query people.toml 'SELECT COUNT(*) FROM data' --epsilon 101 --analyst ann
sites predict words.csv test.csv
"""


def observe_outputs():
    with workplace() as places:
        found = results_of(TELEMETRY + TABLES, places)
        for line in ("", *_lines(STATUSES)):
            found[f"hushtally {line}".strip()] = [f"exit {run(line.format(**places)).status}"]
        return found


@contextmanager
def workplace():
    """Set up the inputs, a device's folder, a collector and its filled store.

    Gives the values for the {places} in a command line.
    """
    with (
        in_folder_of_inputs(),
        reports.collector_on("hushtally-data") as collector,
        unreachable_address() as unreachable,
    ):
        reports.fill(collector)
        with hushtally.Client(
            "metrics.toml", unreachable, "device", labels={"platform": "mac"}, close_timeout=60
        ) as client:
            client.record("oue", "search")
            client.record("rappor", "search")
        yield {
            "collector": collector,
            "unreachable": unreachable,
            "before": reports.BEFORE,
            "after": reports.AFTER,
        }


def results_of(script, places):
    found = {}
    for line in _lines(script):
        command = line.removesuffix(" +csv")
        subject, filled_in = f"hushtally {command}", command.format(**places)
        finished = run(f"{filled_in} --format json")
        found |= described(subject, finished.status, finished.out)
        if command != line:
            header = run(f"{filled_in} --format csv").out.partition("\n")[0]
            found[f"{subject} --format csv"] = columns_of(header)
    return found


def described(subject, status, out):
    """The exit status and the JSON keys of a command that has finished."""
    keys = keys_of(subject, json.loads(out or "{}"))
    return keys | {subject: [f"exit {status}", *keys.get(subject, ())]}


def columns_of(header):
    """Each column of a CSV header with its place, since scripts may count columns."""
    names = header.replace('"', "").strip().split(",")
    return [f"{place}={name}" for place, name in enumerate(names, 1)]


def _lines(script):
    return filter(None, script.splitlines())
