"""Runs the installed `hushtally` command, in this process or as a server."""

import io
import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from unittest import mock

SCRIPT = Path(sys.executable).with_name("hushtally")


@dataclass(frozen=True)
class Finished:
    status: int
    out: str
    err: str


@cache
def _main():
    """The function behind the command, found as the installed script finds it."""
    return distribution("hushtally").entry_points["hushtally"].load()


def run(line, variables=None):
    """Run `hushtally LINE` in this process, with these environment variables added."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["hushtally", *shlex.split(line)]),
        mock.patch.dict(os.environ, variables or {}),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            status = _main()()
        except SystemExit as stop:
            status = stop.code
    return Finished(status or 0, out.getvalue(), err.getvalue())


def run_json(line):
    """The JSON result of a command that must succeed."""
    finished = run(f"{line} --format json")
    assert finished.status == 0, f"hushtally {line}: {finished.err}"
    return json.loads(finished.out)


@contextmanager
def started(line, variables=None, script=SCRIPT):
    """Start `hushtally LINE` as a process, and stop it with SIGTERM when the block ends."""
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [script, *shlex.split(line)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=os.environ | (variables or {}),
        ) as process,
    ):
        try:
            yield process
        except Exception as error:
            log.seek(0)
            error.add_note(f"`hushtally {line}` logged:\n{log.read()}")
            raise
        finally:
            process.terminate()


@contextmanager
def serving(line, variables=None, script=SCRIPT):
    """Start a server on a free port, and give the JSON that it prints once it listens."""
    with started(f"{line} --listen 127.0.0.1:0 --format json", variables, script) as process:
        announcement = process.stdout.readline()
        assert announcement, "The server ended before it listened."
        yield json.loads(announcement)
        process.terminate()
        assert process.wait() == 0, "The server must exit with status 0 on SIGTERM."


@contextmanager
def unreachable_address():
    """A loopback address that refuses connections, and that no other program can take."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
