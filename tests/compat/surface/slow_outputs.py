"""The exit status, JSON keys and CSV header of the commands that simulate, train or evaluate."""

import subprocess
import sys

from tests.compat.command import run, started
from tests.compat.surface.outputs import described, results_of, workplace
from tests.rigs.network import free_port

LEARN = "--schema columns.toml --label ill"
COMMANDS = f"""
demo --users 200 --seed 1 +csv
loadtest --users 100 --callers 2 --seed 1
report --out report.html
estimate discover +csv
table privatize people.csv --column age --range 0:100 --mechanism hybrid --epsilon 2 \
--report noise.html --out noisy.csv
table sweep people.toml 'SELECT COUNT(*) FROM data' +csv
sites itemsets baskets.txt --split 2 --items items.txt --top 4 --epsilon 100
sites train north.csv south.csv {LEARN} --epsilon 8 --rounds 3 --test test.csv --out net
sites train north.csv {LEARN} --epsilon 8 --rounds 3 --test test.csv --ablate --out ablation
sites predict net test.csv --test test.csv +csv
evaluate people.csv {LEARN} --sensitive smoker --k 5 --l 2 --t 0.5 --epsilon 1 --rows 50 \
--runs 2 --shadows 2 --canaries 5 +csv
advise --evaluation hushtally-evaluation.html --holders 0
"""


def observe_slow_outputs():
    with workplace() as places:
        return results_of(COMMANDS, places) | _joining() | _device_costs(places["collector"])


def _joining():
    """A coordinator and one site, which share a key."""
    address, key = f"127.0.0.1:{free_port()}", {"HUSHTALLY_SITE_KEY": "a-secret-of-some-length"}
    grow = f"sites tree --listen {address} --sites 1 {LEARN} --epsilon 100 --depth 1 --out t.json"
    with started(f"{grow} --format json", key) as coordinator:
        site = run(f"sites join north.csv --schema columns.toml --to {address} --format json", key)
        assert site.status == 0, site.err
        tree, _ = coordinator.communicate()
    return described("hushtally sites join", site.status, site.out) | described(
        "hushtally sites tree --listen", coordinator.returncode, tree
    )


def _device_costs(collector):
    """The module that the docs tell people to run on a device."""
    module = "hushtally_loadtest.device"
    command = [sys.executable, "-m", module, "metrics.toml", "oue", collector]
    finished = subprocess.run(command, capture_output=True, text=True)
    return described(f"python -m {module}", finished.returncode, finished.stdout)
