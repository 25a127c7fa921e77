"""The small input files that the checks give to commands. They are the same on every run."""

import shutil
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

REGISTRY = Path(__file__).with_name("metrics.toml")

COLUMNS = """
epsilon = 10000
delta = 0.01
rows = 400

[columns]
age = { range = [0, 100], bins = [0, 50, 100] }
town = { categories = ["north", "south"] }
smoker = { categories = ["no", "yes"] }
ill = { categories = ["no", "yes"] }

[analysts]
ann = { epsilon = 100 }
bob = { epsilon = 100, queries_per_hour = 1 }
"""


def people():
    """400 rows in which age decides who is ill, so that any model has something to learn."""
    lines = ["id,age,town,smoker,ill"]
    for row in range(400):
        age, town = 20 + row * 7 % 60, ("north", "south")[row % 2]
        smoker, ill = "yes" if row % 3 == 0 else "no", "yes" if age >= 50 else "no"
        lines.append(f"{row},{age},{town},{smoker},{ill}")
    return "\n".join(lines)


FILES = {
    # Telemetry
    "events.csv": "user,word,number\n" + "ann,search,20\nbob,café,80\n" * 5,
    "words.csv": "value,count\nsearch,3\ncafé,1\n",
    "numbers.csv": "value,count\n20,3\n80,1\n",
    "candidates.txt": "search\ncafé\n",
    "one-metric.toml": 'app = "one"\nmetrics.m = { categories = ["a", "b"], epsilon = 1 }',
    "broken.toml": 'app = "broken"\nmetrics.m = { categories = ["a", "b"] }',
    # The files of Google's RAPPOR tools
    "params.csv": "k,h,m,p,q,f\n4,1,2,0.25,0.75,0.25\n",
    "counts.csv": "1000,590,410,310,310\n1000,310,310,590,410\n",
    "map.csv": "search,1,7\ncafé,2,8\n",
    "reports.csv": "cohort,irr\n" + "0,0001\n1,0100\n0,0110\n1,1001\n" * 25,
    # Tables and sites
    **dict.fromkeys(("people.csv", "draft.csv", "north.csv", "south.csv", "test.csv"), people()),
    "people.toml": 'source = "people.csv"' + COLUMNS,
    "columns.toml": COLUMNS,
    "towns.csv": "north;*\nsouth;*\n",
    "baskets.txt": "tea,milk\ntea,milk\nbread\n" * 300,
    "items.txt": "tea\nmilk\nbread\n",
}


def write_inputs():
    """Write every input file, and the registry, into the current folder."""
    shutil.copy(REGISTRY, "metrics.toml")
    for name, text in FILES.items():
        Path(name).write_text(text, "utf-8")


@contextmanager
def in_folder_of_inputs():
    """Work in a temporary folder that holds the inputs."""
    with tempfile.TemporaryDirectory() as parent:
        # Ledgers are also looked for one folder up, so that folder must be ours too.
        (folder := Path(parent, "inputs")).mkdir()
        with chdir(folder):
            write_inputs()
            yield
