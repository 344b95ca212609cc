"""From the last weights and the sites' verdicts to an ordinary model, which holds no row of any log."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.federate.rounds._lessons import without_physics
from torquefit.federate.rounds._messages import Judge, Verdict
from torquefit.federate.rounds._networks import Learner
from torquefit.federate.rounds._state import State
from torquefit.federate.rounds._weights import radius
from torquefit.model import Fitted, Network, NetworkJoint, NetworkResults
from torquefit.residual.neural import focus, safe_gain, squared_error

FAR = 2.0  # times the reach, where the network is gone
_REACH = 2.0  # times the RMS distance of the training motion from its places
_MOST_PLACES = 512


def check_physical(fitted: Fitted) -> None:
    if fitted.dynamics.network:
        raise InputError("MODEL", "It already has a network.", "Give the model that 'federate merge' wrote.")


def judgement(state: State, learner: Learner) -> Judge:
    """The last task. It has the places of the sites that trained, and how far from those to trust."""
    sites = [state.sites[name] for name in state.trainers]
    places = [place for site in sites for place in site.places]
    thinned = places[:1] if learner.design.alone else places[:: len(places) // _MOST_PLACES + 1]
    return Judge(
        state.model, state.settings.network, learner.moments, thinned, _REACH * radius(sites, learner)
    )


def with_network(fitted: Fitted, state: State, learner: Learner, verdicts: Sequence[Verdict]) -> Fitted:
    """`verdicts` answer the `judgement` of the weights that `learner` has."""
    design, alone, ticks = learner.design, learner.design.alone, [own.ticks for own in verdicts]
    products = np.array([own.products for own in verdicts])
    gain = np.ones(design.joints) if alone else safe_gain(products)
    without, whole = np.average([own.widths for own in verdicts], axis=0, weights=ticks)
    width = without + gain * (whole - without)
    network = _network(learner, judgement(state, learner), gain, width, without)

    squares = np.sum([own.physical for own in verdicts], axis=0), squared_error(products.sum(axis=0), gain)
    physical, combined = np.sqrt(np.array(squares) / sum(ticks))
    results, errors = fitted.results, fitted.results.validation
    table = np.column_stack([gain, physical, combined, width]).tolist()
    rows = zip(errors.joints, errors.units, table, strict=True)
    found = NetworkResults(
        architecture=design.architecture,
        members=1,
        weights=len(learner.vector()),
        look_ahead=design.look_ahead,
        joints=[NetworkJoint(joint, unit, *own) for joint, unit, own in rows],
        sites=len(state.trainers),
        alone=alone,
    )
    if alone:
        on = f"the sites' held-out motion for the model, and else on {errors.on}"
        errors = msgspec.structs.replace(errors, model=combined.tolist(), on=on)
    else:
        errors = msgspec.structs.replace(errors, on=f"{errors.on}, without the network")
    results = msgspec.structs.replace(results, validation=errors, test=None, network=found)
    dynamics = replace(without_physics(fitted.dynamics) if alone else fitted.dynamics, network=network)
    return replace(fitted, variants=fitted.variants | {"model": dynamics}, results=results)


def _network(learner: Learner, task: Judge, gain: Floats, width: Floats, without: Floats) -> Network:
    """`width` is the band's, and `without` what it is where the gate is shut."""
    design = msgspec.structs.replace(learner.design, landmarks=len(task.places))
    arrays: dict[str, Floats] = {name: np.zeros(shape) for name, shape in design.shapes().items()}
    arrays |= learner.fixed | learner.arrays() | {"gain": gain, "reach": task.reach * np.array([1, FAR])}
    arrays["output_weights"] = learner.unit * arrays["output_weights"]
    arrays["output_bias"] = learner.unit * arrays["output_bias"] + learner.offset
    arrays["band"][[0, 3]] = width**2, np.maximum(without**2 - width**2, 0)
    if not design.alone:  # Without a focus, every distance is zero and the gate stays open.
        landmarks = learner.placed(np.array(task.places))
        count = landmarks.shape[1]
        arrays["landmarks"][:, :count], arrays["focus"][:count] = landmarks, focus(design)[:count]
    return Network(design, arrays)
