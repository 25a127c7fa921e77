"""serve and aggregate."""

import json
from argparse import Namespace
from pathlib import Path

from hushtally_cli.arguments import Commands, Parser, add_command, between
from hushtally_core.registry import load_registry


def register(commands: Commands) -> None:
    parser = add_command(commands, "serve", _serve, "run a collector")
    parser.add_argument("registry", metavar="REGISTRY", type=Path, help="the file of metrics")
    add = parser.add_setting
    add("--listen", metavar="HOST:PORT", default="127.0.0.1:50051", help="port 0 picks a free one")
    _add_shared(parser)
    add("--workers", metavar="N", type=between(1, 256), default=1, help="processes on the port")
    add("--tls-cert", metavar="FILE", type=Path, help="the certificate chain, in PEM form")
    add("--tls-key", metavar="FILE", type=Path, help="its private key")
    add("--insecure", action="store_true", default=False, help="allow plaintext beyond loopback")
    add("--app-keys-file", metavar="FILE", type=Path, help="ask callers for one of these keys")
    add(
        "--rate-limit",
        metavar="N",
        type=between(0.0, 1e6),
        help="calls a second for each sender, 0 for no limit; 50 for TLS beyond loopback, else 0",
    )
    add(
        "--wait-replicas",
        metavar="N",
        type=between(0, 16),
        default=0,
        help="Redis replicas that must have a write before it is acknowledged",
    )
    add("--no-aggregate", action="store_true", default=False, help="leave that to `aggregate`")
    add(
        "--no-affinity",
        action="store_true",
        default=False,
        help="do not keep a busy worker's threads on one core",
    )

    _add_shared(add_command(commands, "aggregate", _aggregate, "run Redis aggregators alone"))


def _add_shared(parser: Parser) -> None:
    parser.add_store()
    add = parser.add_setting
    add("--retention", metavar="DAYS", type=between(0, 36_500), help="delete tallies this old")
    add(
        "--metrics-port",
        metavar="PORT",
        type=between(0, 65_000),
        help="serve Prometheus metrics on this loopback port",
    )
    add("--log-format", choices=("text", "json"), default="text", help="of the log")


def _serve(args: Namespace) -> None:
    registry = load_registry(args.registry)

    from hushtally_collector import Options, daemon, signals, workers
    from hushtally_core import logs

    caught = signals.Signals()
    logs.log_to_stderr(args.log_format)
    options = Options(
        listen=args.listen,
        tls_cert=args.tls_cert,
        tls_key=args.tls_key,
        insecure=args.insecure,
        app_keys_file=args.app_keys_file,
        rate_limit=args.rate_limit,
        retention=args.retention,
        aggregate=not args.no_aggregate,
    )
    config = daemon.ServeConfig(
        args.registry,
        registry,
        args.store,
        options,
        args.wait_replicas,
        args.metrics_port,
        affinity=not args.no_affinity,
    )

    def ready(address: str) -> None:
        as_json = json.dumps({"app": registry.app, "listen": address})
        text = f"Collecting for {registry.app} on {address}. Stop with Ctrl-C."
        print(as_json if args.format == "json" else text, flush=True)

    if args.workers == 1:
        daemon.serve(config, caught, ready)
    else:
        workers.supervise(config, args.workers, args.log_format, caught, ready)


def _aggregate(args: Namespace) -> None:
    from hushtally_collector import daemon, signals
    from hushtally_core import logs

    logs.log_to_stderr(args.log_format)
    daemon.aggregate(
        args.store, signals.Signals(), retention=args.retention, port=args.metrics_port
    )
