"""Sites on other machines, over Flower's gRPC stream and its secure aggregation.

Flower's SuperLink sends each site the code that it is to run, which would put the site's ledger and
noise in the coordinator's hands. We use its direct stream, which sends only messages.
"""

import logging
import os
import warnings

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # from Flower's imports
    from flwr.supercore import telemetry

telemetry.FLWR_TELEMETRY_ENABLED = "0"  # in case the host imported Flower first
logging.getLogger("flwr").disabled = True  # it logs every message, and tracebacks for our errors
