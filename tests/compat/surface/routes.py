"""The HTTP routes of the dashboard, of `table serve` and of the collector's metrics port."""

import json
import re
from base64 import b64encode
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from tests.compat import reports
from tests.compat.command import run_json, serving
from tests.compat.inputs import in_folder_of_inputs
from tests.compat.surface.json_keys import keys_of
from tests.compat.surface.outputs import columns_of
from tests.rigs.network import free_port

TOKEN = "a-token-of-some-length"

DASHBOARD_PATHS = (
    "/",
    "/?page=1",
    "/health",
    "/plotly.js",
    "/metrics/notes/oue?from={before}&until={after}&where=platform=mac",
    "/metrics/notes/no_such_metric",
    "/api/metrics",
    "/api/metrics/notes/oue?from={before}&until={after}&where=platform=mac&by=day",
    "/api/metrics/notes/oue/csv",
    "/api/metrics/notes/hybrid",
    "/api/metrics/notes/hybrid/csv",
    "/api/metrics/notes/rappor",
    "/api/metrics/notes/oue?from=yesterday",
    "/api/metrics/notes/no_such_metric",
)
COUNT = "SELECT town, COUNT(*) FROM data GROUP BY town"
# Who asks, the path, a note that tells the request from others, and the JSON to post.
TABLE_REQUESTS = (
    ("ann", "/", "", None),
    ("ann", "/plotly.js", "", None),
    ("ann", "/api/dataset", "", None),
    ("ann", "/api/explain", "", {"sql": COUNT, "error": 10}),
    ("ann", "/api/query", "", {"sql": COUNT, "epsilon": 1}),
    (
        "ann",
        "/api/query",
        "with Gaussian noise",
        {"sql": COUNT, "epsilon": 1, "mechanism": "gaussian", "delta": 1e-6},
    ),
    ("ann", "/api/budget", "", None),
    ("ann", "/api/query", "with bad SQL", {"sql": "DELETE FROM data", "epsilon": 1}),
    ("ann", "/api/query", "past the budget", {"sql": COUNT, "epsilon": 101}),
    ("bob", "/api/query", "within the rate", {"sql": COUNT, "epsilon": 2}),
    ("bob", "/api/query", "past the rate", {"sql": COUNT, "epsilon": 3}),
    (None, "/api/budget", "with no token", None),
    (None, "/health", "", None),
)


@dataclass(frozen=True)
class Response:
    status: int
    content_type: str
    text: str


def fetch(address, path, token=None, body=None, scheme="Bearer"):
    """GET the path, or POST `body` to it as JSON."""
    headers = {"Authorization": f"{scheme} {token}"} if token else {}
    with closing(HTTPConnection(address, timeout=120)) as connection:
        if body is None:
            connection.request("GET", path, headers=headers)
        else:
            headers["Content-Type"] = "application/json"
            connection.request("POST", path, json.dumps(body), headers)
        response = connection.getresponse()
        text = response.read().decode()
    return Response(response.status, response.headers.get_content_type(), text)


def observe_routes():
    with in_folder_of_inputs():
        return _metrics_port() | _dashboard() | _table_server()


def _metrics_port():
    """This also fills the store that the dashboard reads."""
    port = free_port()
    with serving(f"serve metrics.toml --metrics-port {port}") as ready:
        reports.fill(ready["listen"])
        found = keys_of("hushtally serve", ready)
        for path in ("/health", "/metrics"):
            response = fetch(f"127.0.0.1:{port}", path)
            found |= _described(f"metrics port: {path}", response)
    return found | {"metrics port: Prometheus names": prometheus_names(response.text)}


def prometheus_names(text):
    """Each of hushtally's series with its labels, and each family with its type."""
    names = re.findall(r"(?m)^(?:# TYPE (hushtally_.*)|(hushtally_\S+) \S+)$", text)
    return sorted((family or series).replace('"', "'") for family, series in names)


def _dashboard():
    Path("token").write_text(TOKEN)
    with serving("dashboard --token-file token") as ready:
        found, address = keys_of("hushtally dashboard", ready), ready["listen"]
        for path in DASHBOARD_PATHS:
            filled_in = path.format(before=reports.BEFORE, after=reports.AFTER)
            found |= _described(f"dashboard: {path}", fetch(address, filled_in, TOKEN))
        for path in ("/health", "/api/metrics"):
            found |= _described(f"dashboard: {path} with no token", fetch(address, path))
        password = b64encode(f"anyone:{TOKEN}".encode()).decode()
        response = fetch(address, "/api/metrics", password, scheme="Basic")
        return found | _described("dashboard: /api/metrics with a password", response)


def _table_server():
    tokens = {name: run_json(f"table token people.toml {name}")["token"] for name in ("ann", "bob")}
    with serving("table serve people.toml") as ready:
        found = keys_of("hushtally table serve", ready)
        for analyst, path, note, body in TABLE_REQUESTS:
            response = fetch(ready["listen"], path, tokens.get(analyst), body)
            found |= _described(f"table serve: {path} {note}".strip(), response)
        return found


def _described(subject, response):
    facts, keys = [f"status {response.status}", response.content_type], {}
    if response.content_type == "application/json":
        keys = keys_of(subject, json.loads(response.text))
    elif response.content_type == "text/csv":
        facts += ["byte order mark"] if response.text.startswith("\ufeff") else []
        facts += columns_of(response.text.removeprefix("\ufeff").partition("\n")[0])
    return keys | {subject: [*facts, *keys.get(subject, ())]}
