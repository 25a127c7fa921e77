"""The log for a site's operator. It may hold true counts, so none of it goes into a result."""

import logging

log = logging.getLogger("hushtally.sites")
