"""Every limit on the SDK's queues, waits and retries, with its reason. Times are in seconds."""

from hushtally_core.protocol import LATE_SECONDS

# Memory

# Events not yet on disk; more are dropped. A category takes 8 bytes, so a long burst fits.
PENDING_EVENTS = 250_000
# Distinct warnings that a client remembers having logged; it logs no more after that.
WARNINGS = 100

# Disk

# The first event is saved at once. Later ones wait this long, so that a stream of them shares
# its disk syncs. It is about what a kill can lose.
COMMIT_GAP = 0.1
# One transaction's work, which bounds how long a fork or another process waits for it.
COMMIT_REPORTS = 32_768
COMMIT_BYTES = 2**19
# How long to wait for other processes to release the state folder, and for how much of that
# at a stretch a fork has to wait too.
LOCK_WAIT = 30.0
LOCK_TRY = 0.05
# Past either size, the oldest batches are dropped.
OUTBOX_BYTES = 8 * 2**20
OUTBOX_BATCHES = 5000
# From the end of a batch's period. The collector would refuse an older one.
OUTBOX_AGE = LATE_SECONDS
# Spending is remembered for this many periods of each metric: even in hours, that is longer
# than a period stays acceptable.
PERIODS_KEPT = 400

# Network

# Reports wait this long for company, which saves calls and blurs when each event happened.
UPLOAD_DELAY = 5.0
# How often an idle client looks for a period that has ended or for other processes' leftovers.
# Jittered, so that devices do not all call at midnight.
IDLE_CHECK = 120.0
# Far below the collector's limits and a proxy's usual 1 MiB, and quick on a poor connection.
BATCH_BYTES = 2**16
REQUEST_BYTES = 2**18
REQUEST_BATCHES = 100
CALL_TIMEOUT = 20.0
# After a failure the wait doubles from the first figure to the second, less up to half as jitter.
BACKOFF = (1.0, 600.0)
# The same while a caller is waiting in `flush`.
FLUSH_BACKOFF = (0.05, 1.0)
# The collector's retry hint is honoured up to this, so that a wrong one cannot silence a device.
LONGEST_HINT = 3600.0
# A metric or label that the collector does not know yet is offered again after this long.
UNKNOWN_WAIT = 600.0
# Other processes leave a batch alone for this long once one has taken it to send. Sending it
# twice is safe, so this is short: a killed sender delays the next by no more.
LEASE = 1.0

# The host app

# How long a new client waits for its first look at the state folder, so that its stats are whole
# and a fork that follows at once finds SQLite closed.
OPEN_WAIT = 0.25
# How long `opt_out` and `opt_in` wait for other processes to release the state folder.
CONSENT_WAIT = 5.0
# All that `close` and interpreter exit may take, unless the app chooses otherwise, and the end
# of it that is kept for cancelling a call.
CLOSE_TIMEOUT = 2.0
CLOSE_RESERVE = 0.2
# A fork lets a call in flight finish for the first time, then cancels it. It waits no longer
# than the second for the SDK to leave gRPC and SQLite, neither of which survives a fork in use.
FORK_GRACE = 0.1
FORK_WAIT = 2.0
# How often `flush` and `close` look up from sleep. Sleeping lets gevent run other greenlets.
POLL = 0.002
