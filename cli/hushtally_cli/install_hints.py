"""The install line for a missing extra. The project is not on PyPI, so it names a path or URL."""

import json
import shlex
import sys


def missing_extra(error: ModuleNotFoundError, extra: str) -> str:
    return (
        f"This command needs the {extra} extra ({error.name} is not installed). Install it with:"
        f" {_install_line(extra)}"
    )


def mismatched_protobuf(error: Exception, extra: str) -> str | None:
    """The fix, if `error` says that some generated code is newer than the installed protobuf."""
    if type(error).__module__ != "google.protobuf.runtime_version":
        return None
    return (
        "The installed protobuf is older than a gRPC package needs, as when another install has"
        f" lowered it. Repair that with: {_install_line(extra)}"
    )


def _install_line(extra: str) -> str:
    return shlex.join([sys.executable, "-m", "pip", "install", *_source(extra)])


def _source(extra: str) -> list[str]:
    """Where this copy was installed from, as the installer recorded it."""
    from importlib import metadata
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    try:
        origin = json.loads(metadata.distribution("hushtally").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    url = origin.get("url")
    if not url:
        return [f"/path/to/hushtally[{extra}]"]
    if vcs := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")  # an older pip insists on a host
        return [f"hushtally[{extra}] @ {vcs['vcs']}+{url}@{vcs['commit_id']}"]
    if not url.startswith("file:"):
        return [f"hushtally[{extra}] @ {url}"]
    editable = ["-e"] if origin.get("dir_info", {}).get("editable") else []
    return [*editable, f"{url2pathname(urlsplit(url).path)}[{extra}]"]
