"""The coordinator's whole job. Importing this loads PyTorch, Flower and a web server."""

import os
from collections.abc import Callable
from pathlib import Path

from torquefit.base.errors import InputError
from torquefit.federate.deploy import Address, CoordinatorKeys
from torquefit.federate.deploy.link import await_return, dismiss, open_link
from torquefit.federate.rounds import CHECKPOINT, Outcome, Settings, coordinate
from torquefit.model import Model


def coordinate_sites(
    model: Model,
    settings: Settings,
    keys: CoordinatorKeys,
    address: Address,
    folder: Path,
    sites: int | None,
    timeout: float,
    tell: Callable[[str], None],
) -> Outcome:
    """The sites are dismissed only once the results are written. After a failure they wait for a restart."""
    known = len(keys.sites)
    sites = known if sites is None else sites
    for flag, count in (("--sites", sites), ("--quorum", settings.quorum)):
        if not 1 <= count <= known:
            mend = f"Give a number from 1 to {known}, or make keys for more sites."
            raise InputError(flag, f"It is {count}, and the sites with a key number {known}.", mend)
    with open_link(keys, address) as (grid, bound):
        reach = " Only this machine can connect; --listen changes that." if bound.is_loopback else ""
        tell(f"Listening on {bound} for {', '.join(keys.sites.values())}.{reach}")
        if os.path.lexists(folder / CHECKPOINT):
            await_return(grid, sites)
        outcome = coordinate(grid, model, settings, folder, sites, timeout, lambda done: tell(done.text()))
        dismiss(grid)
    return outcome
