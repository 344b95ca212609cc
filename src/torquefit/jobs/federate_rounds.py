"""The jobs of training in rounds: a site's, the coordinator's, and a whole federation in one process.

Importing this loads PyTorch and Flower.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from torquefit.base.errors import InputError
from torquefit.base.files import check_outputs
from torquefit.base.progress import notify, track
from torquefit.federate.deploy import (
    Address,
    CoordinatorKeys,
    SiteKeys,
    open_link,
    serve,
    shut_down_sites,
    wait_for_reconnection,
)
from torquefit.federate.exact import merge
from torquefit.federate.rounds import (
    CHECKPOINT,
    OUTPUTS,
    FederatedResult,
    LocalGrid,
    RoundSettings,
    SiteClient,
    SiteLimits,
    coordinate,
    run_rounds,
)
from torquefit.jobs._fit import FitResult
from torquefit.jobs._prepare import prepare_for_model, prepare_for_test
from torquefit.jobs.federate import recipe_of, summarise_site
from torquefit.logs import Episodes, recordings
from torquefit.model import Model, encode, fitted_of
from torquefit.prepare import held_out, split
from torquefit.robot import Robot

# For sites in the coordinator's own process, whose messages go nowhere.
SIMULATED = SiteLimits(max_rounds=10**9, max_evaluations=10**9, share_boxes=True)


def prepare_site(
    model: Model, episodes: Episodes, limits: SiteLimits, accept: Sequence[str] = (), seed: int | None = None
) -> SiteClient:
    """Prepare a site's logs for training. A dataset's test episodes are left out."""
    logs = prepare_for_model(model, split(episodes).train, accept, same_arm=False).logs
    return SiteClient(fitted_of(model), logs, limits, seed, accept)


def join_federation(site: SiteClient, keys: SiteKeys, address: Address, timeout: float) -> None:
    """Answer the coordinator until training is over, and raise the site's failure if it has one."""
    serve(site.answer, keys, address, timeout)
    if site.failure:
        raise site.failure


def coordinate_sites(
    model: Model,
    settings: RoundSettings,
    keys: CoordinatorKeys,
    address: Address,
    folder: Path,
    sites: int | None,
    timeout: float,
    tell: Callable[[str], None],
) -> FederatedResult:
    """Serve the sites and train with them, as `coordinate` does. `tell` gets a line for each step.

    The sites are shut down only once the results are written. After a failure they wait for a restart.
    """
    known = len(keys.sites)
    sites = known if sites is None else sites
    for flag, count in (("--sites", sites), ("--quorum", settings.quorum)):
        if not 1 <= count <= known:
            mend = f"Give a number from 1 to {known}, or make keys for more sites."
            raise InputError(
                flag, f"It is {count}, and the sites with a key number {known}.", mend, code="bad-argument"
            )
    with open_link(keys, address) as (grid, bound):
        reach = " Only this machine can connect; --listen changes that." if bound.is_loopback else ""
        tell(f"Listening on {bound} for {', '.join(keys.sites.values())}.{reach}")
        if os.path.lexists(folder / CHECKPOINT):
            wait_for_reconnection(grid, sites)
        result = coordinate(grid, model, settings, folder, sites, timeout, lambda done: tell(done.text()))
        shut_down_sites(grid)
    return result


def merge_sites(robot: Robot, sites: Mapping[str, Episodes], accept: Sequence[str] = ()) -> tuple[Model, int]:
    """Return the model merged by the first site's recipe, and the bytes of the files that would travel."""
    recipe = recipe_of(robot, next(iter(sites.values())), accept)
    shares = {
        name: summarise_site(robot, sites[name], recipe, accept) for name in track(list(sites), "Sharing")
    }
    fitted = merge(shares)
    notify(fitted.results.notices)
    to_each = len(recipe.encode()) + len(encode(fitted))
    return Model(fitted), sum(len(share.encode()) + to_each for share in shares.values())


def simulate_federation(
    robot: Robot,
    sites: Mapping[str, Episodes],
    settings: RoundSettings,
    folder: Path,
    test: Episodes | None = None,
    accept: Sequence[str] = (),
) -> FederatedResult:
    """Merge the sites exactly, then train a network across them. `test` is only scored."""
    tests = held_out(recordings(test)) if test else []
    logs = [log for episodes in sites.values() for log in recordings(episodes)]
    inputs = [*robot._inputs, *(file for log in [*logs, *tests] for file in log.files)]
    check_outputs([folder / name for name in (*OUTPUTS, CHECKPOINT)], inputs)
    for log in logs:
        if log.source.facts.get("role") != "test" and any(log.digest == other.digest for other in tests):
            cause = "It is both a site's log and a test log."
            raise InputError(log.source.name, cause, "Test on other recordings.", code="duplicate")
    model, _ = merge_sites(robot, sites, accept)
    checked = prepare_for_test(fitted_of(model).arm, tests, accept) if tests else None
    answers = {
        name: prepare_site(model, sites[name], SIMULATED, accept, settings.seed + k).answer
        for k, name in enumerate(sites)
    }
    result = run_rounds(LocalGrid(answers), fitted_of(model), settings, folder, timeout=0)
    result = replace(result, fitted=FitResult(result.fitted, []).scored(checked).fitted)
    result.write(folder, inputs)
    return result
