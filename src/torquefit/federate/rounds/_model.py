"""From the last weights and the sites' verdicts to an ordinary model, which holds no row of any log."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from torquefit._arrays import Floats
from torquefit.errors import InputError
from torquefit.federate.rounds._lessons import without_physics
from torquefit.federate.rounds._messages import Judge, Verdict
from torquefit.federate.rounds._networks import Learner
from torquefit.federate.rounds._state import State
from torquefit.federate.rounds._weights import radius
from torquefit.model import Fitted, Network, NetworkJoint, NetworkResults
from torquefit.neural import focus, safe_gain, squared_error

FAR = 2.0  # times the reach, where the network is gone
_REACH = 2.0  # times the RMS distance of the training motion from its places
_MOST_PLACES = 512
_ALONE = (
    "The network gives the whole torque, everywhere: this model has no physical part, and so none without a "
    "past. Its parameters, and the URDF and MJCF that it exports, are the merged model's."
)


def check_physical(fitted: Fitted) -> None:
    if fitted.dynamics.network:
        raise InputError("MODEL", "It already has a network.", "Give the model that 'federate merge' wrote.")


def gate_of(state: State, learner: Learner) -> tuple[list[list[float]], float]:
    """The places of the sites that took part, and how far from those the network is trusted."""
    names = sorted({name for past in state.rounds for name in past.weights})
    sites = [state.sites[name] for name in names]
    places = [place for site in sites for place in site.places]
    thinned = places[:1] if learner.design.alone else places[:: len(places) // _MOST_PLACES + 1]
    return thinned, _REACH * radius(sites, learner)


def with_network(
    fitted: Fitted, learner: Learner, task: Judge, verdicts: Sequence[Verdict], sites: int
) -> Fitted:
    """`verdicts` answer `task`, for the weights that `learner` has. `sites` is how many trained them."""
    alone, ticks = learner.design.alone, [own.ticks for own in verdicts]
    products = np.array([own.products for own in verdicts])
    gain = np.ones(learner.design.joints) if alone else safe_gain(products)
    without, whole = np.average([own.widths for own in verdicts], axis=0, weights=ticks)
    width = without + gain * (whole - without)
    network = _network(learner, task, gain, width, without)

    squares = np.sum([own.physical for own in verdicts], axis=0), squared_error(products.sum(axis=0), gain)
    physical, combined = np.sqrt(np.array(squares) / sum(ticks))
    results, errors = fitted.results, fitted.results.validation
    rows = zip(
        errors.joints, errors.units, np.array([gain, physical, combined, width]).T.tolist(), strict=True
    )
    joints = [NetworkJoint(joint, unit, g, p, c, w, None) for joint, unit, (g, p, c, w) in rows]
    design, size = network.design, len(learner.vector())
    found = NetworkResults(design.architecture, 1, size, design.look_ahead, joints, None, None, sites=sites)
    if alone:
        on = f"the sites' held-out motion for the model, and else on {errors.on}"
        errors = msgspec.structs.replace(errors, model=combined.tolist(), on=on)
    else:
        errors = msgspec.structs.replace(errors, on=f"{errors.on}, without the network")
    notices = results.notices + [_ALONE] * alone
    results = msgspec.structs.replace(results, validation=errors, test=None, network=found, notices=notices)
    dynamics = replace(without_physics(fitted.dynamics) if alone else fitted.dynamics, network=network)
    return replace(fitted, variants=fitted.variants | {"model": dynamics}, results=results)


def _network(learner: Learner, task: Judge, gain: Floats, width: Floats, without: Floats) -> Network:
    """`width` is the band's, and `without` what it is where the gate is shut."""
    design = msgspec.structs.replace(learner.design, landmarks=len(task.places))
    arrays = {name: np.zeros(shape) for name, shape in design.shapes().items()}
    arrays |= learner.fixed | learner.arrays() | {"gain": gain, "reach": task.reach * np.array([1, FAR])}
    arrays["output_weights"] = learner.unit * arrays["output_weights"]
    arrays["output_bias"] = learner.unit * arrays["output_bias"] + learner.offset
    arrays["band"][[0, 3]] = width**2, np.maximum(without**2 - width**2, 0)
    if not design.alone:  # Without a focus, every distance is zero and the gate stays open.
        landmarks = learner.placed(np.array(task.places))
        count = landmarks.shape[1]
        arrays["landmarks"][:, :count], arrays["focus"][:count] = landmarks, focus(design)[:count]
    return Network(design, arrays)
