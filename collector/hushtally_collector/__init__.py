"""The service that takes reports from devices. The store's functions are exported here too.

with open_store("hushtally-data", create=True) as store:
    with Collector(load_registry("metrics.toml"), store) as collector:
        ...
"""

from hushtally_collector.collector import Collector
from hushtally_collector.options import Options
from hushtally_store import Store, StoreError, open_store, retire, status
from hushtally_store.backup import export_store, import_store

__all__ = [
    "Collector",
    "Options",
    "Store",
    "StoreError",
    "export_store",
    "import_store",
    "open_store",
    "retire",
    "status",
]
