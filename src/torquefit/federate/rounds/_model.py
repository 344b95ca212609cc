"""From the last weights and the sites' evaluations to an ordinary model, which holds no row of any log."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.federate.rounds._messages import EvaluateRequest, Evaluation
from torquefit.federate.rounds._networks import SharedNetwork
from torquefit.federate.rounds._site_data import without_physics
from torquefit.federate.rounds._state import CoordinatorState
from torquefit.federate.rounds._weights import radius
from torquefit.model import Fitted, Network, NetworkJoint, NetworkResults
from torquefit.residual.neural import focus, safe_gain, squared_error

FAR = 2.0  # times the reach, where the network is gone
_REACH = 2.0  # times the RMS distance of the training motion from its centres
_MOST_LANDMARKS = 512


def check_physical(fitted: Fitted) -> None:
    if fitted.dynamics.network:
        raise InputError(
            "MODEL",
            "It already has a network.",
            "Give the model that 'federate merge' wrote.",
            code="bad-argument",
        )


def evaluation_request(state: CoordinatorState, network: SharedNetwork) -> EvaluateRequest:
    """The last request. It has the centres of the sites that trained, and how far from those to trust."""
    sites = [state.sites[name] for name in state.trainers]
    # Sorted, so that their order does not tell whose they are.
    centres = np.unique(np.concatenate([site.centres for site in sites]), axis=0).tolist()
    thinned = centres[:1] if network.design.alone else centres[:: len(centres) // _MOST_LANDMARKS + 1]
    return EvaluateRequest(
        state.model, state.settings.network, network.moments, thinned, _REACH * radius(sites, network)
    )


def with_network(
    fitted: Fitted, state: CoordinatorState, network: SharedNetwork, evaluations: Sequence[Evaluation]
) -> Fitted:
    """`evaluations` answer the `evaluation_request` for the weights that `network` has."""
    design, alone, ticks = network.design, network.design.alone, [own.ticks for own in evaluations]
    products = np.array([own.products for own in evaluations])
    gain = np.ones(design.joints) if alone else safe_gain(products)
    without, whole = np.average([own.widths for own in evaluations], axis=0, weights=ticks)
    width = without + gain * (whole - without)
    trained = _model_network(network, evaluation_request(state, network), gain, width, without)

    squares = np.sum([own.physical for own in evaluations], axis=0), squared_error(products.sum(axis=0), gain)
    physical, combined = np.sqrt(np.array(squares) / sum(ticks))
    results, errors = fitted.results, fitted.results.validation
    table = np.column_stack([gain, physical, combined, width]).tolist()
    rows = zip(errors.joints, errors.units, table, strict=True)
    found = NetworkResults(
        architecture=design.architecture,
        members=1,
        weights=len(network.vector()),
        look_ahead=design.look_ahead,
        joints=[NetworkJoint(joint, unit, *own) for joint, unit, own in rows],
        sites=len(state.trainers),
        alone=alone,
    )
    if alone:
        on = f"the sites' held-out motion for the model, and else on {errors.on}"
        errors = msgspec.structs.replace(errors, model=combined.tolist(), measured=[], on=on)
    else:
        errors = msgspec.structs.replace(errors, on=f"{errors.on}, without the network")
    results = msgspec.structs.replace(results, validation=errors, test=None, network=found)
    dynamics = replace(without_physics(fitted.dynamics) if alone else fitted.dynamics, network=trained)
    return replace(fitted, variants=fitted.variants | {"model": dynamics}, results=results)


def _model_network(
    network: SharedNetwork, request: EvaluateRequest, gain: Floats, width: Floats, without: Floats
) -> Network:
    """`width` is the band's, and `without` what it is where the gate is shut."""
    design = msgspec.structs.replace(network.design, landmarks=len(request.centres))
    arrays: dict[str, Floats] = {name: np.zeros(shape) for name, shape in design.shapes().items()}
    arrays |= network.fixed | network.arrays() | {"gain": gain, "reach": request.reach * np.array([1, FAR])}
    arrays["output_weights"] = network.unit * arrays["output_weights"]
    arrays["output_bias"] = network.unit * arrays["output_bias"] + network.offset
    arrays["band"][[0, 3]] = width**2, np.maximum(without**2 - width**2, 0)
    if not design.alone:  # Without a focus, every distance is zero and the gate stays open.
        landmarks = network.gate_points(np.array(request.centres))
        count = landmarks.shape[1]
        arrays["landmarks"][:, :count], arrays["focus"][:count] = landmarks, focus(design)[:count]
    return Network(design, arrays)
