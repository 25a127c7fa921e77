"""How every study starts: the coordinator reaches the sites, and each site agrees and pays."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from hushtally_core.errors import HushtallyError
from hushtally_curator.schema import Schema
from hushtally_federated.log import log
from hushtally_federated.sites.federation import Federation, LocalFederation
from hushtally_federated.sites.locations import Network, Sites, Trial, files_of
from hushtally_federated.sites.site import Reader, Study, Terms, open_sites
from hushtally_federated.sites.trials import read_trial, split_at_random, trial_federation


@contextmanager
def paid_sites(
    sites: Sites, study: Study, read: Reader, schema: Schema | None, terms: Terms
) -> Iterator[Federation]:
    """Yields the sites once all have paid. `read`, `schema` and `terms` are for local sites."""
    connection: AbstractContextManager[Federation]
    if isinstance(sites, Network):
        from hushtally_federated.flower.server import serve_sites  # Flower is slow to import.

        connection = serve_sites(sites)
    elif isinstance(sites, Trial):
        shards = split_at_random(sites, read_trial(sites, read, schema), study.get("label"))
        connection = nullcontext(trial_federation(shards, terms))
    else:
        connection = nullcontext(LocalFederation(open_sites(files_of(sites), read, schema, terms)))
    with connection as federation:
        try:
            federation.begin(study)
            yield federation
        except KeyboardInterrupt:
            if federation.payers:
                log.warning("What was paid stays spent, and a retry pays again.")
            raise
        except HushtallyError as error:
            if not federation.payers:
                raise
            raise HushtallyError(
                f"{error} There is no result. What was paid stays spent, at"
                f" {len(federation.payers)} of {len(federation)} sites, and a retry pays again."
            ) from None
