"""The collector and its stores.

with open_store("hushtally-data", create=True) as store:
    with Collector(load_registry("metrics.toml"), store) as collector:
        ...
"""

from hushtally_collector.backup import export_store, import_store
from hushtally_collector.collector import Collector
from hushtally_collector.definitions import retire
from hushtally_collector.options import Options
from hushtally_collector.status import status
from hushtally_collector.stores.interface import Store, StoreError
from hushtally_collector.stores.opening import open_store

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
