"""A short-lived app. What one run cannot send, a later run does.

python examples/command_line_app.py search
python examples/command_line_app.py --telemetry off
"""

import argparse
import sys
from pathlib import Path

import hushtally

PLATFORMS = {"linux": "linux", "darwin": "mac", "win32": "windows"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="notes")
    parser.add_argument("feature", nargs="?", help="such as search, share or export")
    parser.add_argument("--telemetry", choices=["on", "off"])
    parser.add_argument("--collector", default="127.0.0.1:50051")
    args = parser.parse_args()

    labels = {"platform": PLATFORMS[sys.platform]} if sys.platform in PLATFORMS else {}
    registry = Path(__file__).with_name("metrics.toml")
    # Leaving the block saves and sends, and takes at most half a second whatever the network does.
    with hushtally.Client(registry, args.collector, labels=labels, close_timeout=0.5) as client:
        if args.telemetry == "off":
            client.opt_out()
        elif args.telemetry == "on":
            client.opt_in()
        if args.feature:
            client.record("feature", args.feature)
            print(f"Opened {args.feature}.")
        print(f"Telemetry is {'off' if client.opted_out else 'on'}.")


if __name__ == "__main__":
    main()
