"""A site's preparation for training in rounds, and a whole federation in one process.

Importing this loads PyTorch and Flower.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from torquefit.base.errors import InputError
from torquefit.base.files import check_outputs
from torquefit.base.progress import notify, track
from torquefit.federate.exact import merge
from torquefit.federate.rounds import CHECKPOINT, OUTPUTS, LocalGrid, Outcome, Settings, Site, run_rounds
from torquefit.identify import assess
from torquefit.jobs._federate_exact import agree, summarise_site
from torquefit.jobs._prepare import prepare_for_model
from torquefit.logs import Episodes, recordings
from torquefit.model import Input, Model, encode, fitted_of
from torquefit.prepare import held_out, split
from torquefit.robot import Robot


def prepare_site(
    model: Model, episodes: Episodes, accept: Sequence[str] = (), seed: int | None = None
) -> Site:
    """Checks and repairs the logs. A dataset's test episodes are left out."""
    logs = split(episodes).train
    return Site(fitted_of(model), prepare_for_model(model, logs, accept).logs, seed)


def merge_sites(robot: Robot, sites: Mapping[str, Episodes], accept: Sequence[str] = ()) -> tuple[Model, int]:
    """By the first site's recipe. Also the bytes of every recipe, summary and model that would travel."""
    recipe = agree(robot, next(iter(sites.values())), accept)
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
    settings: Settings,
    folder: Path,
    test: Episodes | None = None,
    accept: Sequence[str] = (),
) -> Outcome:
    """Merges the sites exactly, then trains a network across them. `test` is only scored."""
    tests = held_out(recordings(test)) if test else []
    logs = [log for episodes in sites.values() for log in recordings(episodes)]
    inputs = [*robot._inputs, *(file for log in [*logs, *tests] for file in log.files)]
    check_outputs([folder / name for name in (*OUTPUTS, CHECKPOINT)], inputs)
    for log in logs:
        if log.source.facts.get("role") != "test" and any(log.digest == other.digest for other in tests):
            raise InputError(log.name, "It is both a site's log and a test log.", "Test on other recordings.")
    model, _ = merge_sites(robot, sites, accept)
    tests = prepare_for_model(model, tests, accept).logs if tests else []
    answers = {
        name: prepare_site(model, sites[name], accept, settings.seed + k).answer
        for k, name in enumerate(sites)
    }
    outcome = run_rounds(LocalGrid(answers), fitted_of(model), settings, folder, timeout=0)
    if tests:
        errors, _, notices = assess(outcome.fitted, tests)
        notify(notices)
        results = outcome.fitted.results
        sources = [*results.inputs, *(Input("test", log.name, log.digest) for log in tests)]
        results = msgspec.structs.replace(results, test=errors, inputs=sources)
        outcome = replace(outcome, fitted=replace(outcome.fitted, results=results))
    outcome.write(folder, inputs)
    return outcome
