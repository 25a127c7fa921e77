"""The two installs that the full check compares, and a way to run a function under either."""

import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.compat import command

ROOT = Path(__file__).parents[3]


@dataclass(frozen=True)
class Install:
    """A virtual environment that holds one version of hushtally."""

    folder: Path

    @property
    def script(self):
        return self.folder / "bin/hushtally"

    def call(self, function, *arguments):
        """The result of `function(*arguments)`, run by this environment's Python."""
        with tempfile.NamedTemporaryFile() as result:
            finished = subprocess.run(
                [self.folder / "bin/python", "-m", "tests.compat.full.installs", result.name],
                input=pickle.dumps((function, arguments)),
                capture_output=True,
                env=os.environ | {"PYTHONPATH": str(ROOT)},
            )
            assert finished.returncode == 0, f"In {self.folder}:\n{finished.stderr.decode()}"
            return pickle.load(result)

    def serving(self, line, variables=None):
        """As `command.serving`, with this environment's `hushtally`."""
        return command.serving(line, variables, self.script)


if __name__ == "__main__":
    function, arguments = pickle.load(sys.stdin.buffer)
    Path(sys.argv[1]).write_bytes(pickle.dumps(function(*arguments)))
