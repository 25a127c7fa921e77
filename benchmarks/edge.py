"""The SDK as aarch64 on an emulated Cortex-A53, against a real collector.

Emulation shows that it works there. Its times and memory are the emulator's, not a real board's.
"""

import json
import subprocess
import tempfile
from pathlib import Path

from hushtally_loadtest.population import REGISTRY, REGISTRY_FILE
from hushtally_store import open_store
from tests.rigs.collectors import Service, stored_reports
from tests.rigs.programs import aarch64_python


def main(folder):
    device = [*aarch64_python(), "-m", "hushtally_loadtest.device", REGISTRY_FILE]
    print("Emulated aarch64:")
    print("| Mechanism | Counted | Randomising | A report, 4 an upload | In a burst | Start-up |")
    with (
        Service(folder, "serve", REGISTRY_FILE, "--store", folder / "store") as service,
        open_store(folder / "store") as store,
    ):
        for name, metric in REGISTRY.items():
            cost = json.loads(subprocess.check_output([*device, name, service.address]))
            # The fingerprint holds the thresholds, so this shows that the arithmetic agrees too.
            counted = stored_reports(store, metric)
            assert (cost["machine"], cost["reports"]) == ("aarch64", counted), cost
            print(
                f"| `{name}` | {counted} of {cost['reports']} | {cost['randomise_us']:.0f} µs"
                f" | {cost['report_us']:,.0f} µs | {cost['burst_report_us']:.0f} µs"
                f" | {cost['start_ms']:,.0f} ms |"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
