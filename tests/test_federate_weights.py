"""The strategies: how each weighs the sites, and what a site minimises."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.federated_lab import batches_drawn, last_weights, train, training, weights_in
from torquefit.federate.rounds import _messages as messages
from torquefit.federate.rounds._networks import design_of, shared_network
from torquefit.federate.rounds._weights import cube_scores

# isort: split
from flwr.app import Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg


def box(*corners):
    return np.array(corners, dtype=float).reshape(-1, 2, 3)


def test_cube_scores_are_those_worked_by_hand():
    # Half of A lies in B, and a quarter of B in A; C is alone. So o = 1/2, 1/4, 0.
    a, b, c = box(0, 0, 0, 1, 1, 1), box(0.5, 0, 0, 2.5, 1, 1), box(5, 5, 5, 6, 6, 6)
    assert_allclose(cube_scores([a, b, c]), [0.1, 0.1 + 0.25 / 4.5, 0.1 + 1 / 9])
    assert_allclose(cube_scores([np.vstack([a, c]), b]), [0.2 + 1 / 9, 0.1 + 0.25 / 4.5])
    assert_allclose(cube_scores([a, np.vstack([a, a])]), [1, 2])


def test_flat_boxes_still_overlap_and_a_site_without_any_still_counts():
    sheet, half, point = box(0, 0, 1, 2, 1, 1), box(0, 0, 1, 1, 1, 1), box(9, 9, 9, 9, 9, 9)
    assert_allclose(cube_scores([sheet, half, point, box()]), [0.1 + 0.5 / 9, 0.1, 0.1 + 1 / 9, 0.1])
    assert_allclose(cube_scores([box(), box()]), [0.1, 0.1])


@given(st.lists(st.lists(st.integers(-3, 3), min_size=6, max_size=6), min_size=1, max_size=5))
def test_cube_scores_stay_in_range_wherever_the_base_is(corners):
    boxes = [np.sort(box(*own), axis=1) for own in corners]
    scores = cube_scores(boxes)
    assert (scores == 1).all() or (scores.min(), scores.max()) == pytest.approx((0.1, 0.1 + 1 / 9))
    assert_allclose(cube_scores([own + 100 for own in boxes[::-1]])[::-1], scores)


def test_a_box_holds_the_tips_path_to_the_centimetre(lab):
    yaw, shoulder, elbow = lab.logs["west"].position.T
    out = 0.1 + 0.4 * np.cos(shoulder) + 0.4 * np.cos(shoulder + elbow)
    up = 0.3 - 0.4 * np.sin(shoulder) - 0.4 * np.sin(shoulder + elbow)
    tip = np.column_stack([out * np.cos(yaw), out * np.sin(yaw), up])
    ((low, high),) = lab.sites["west"].data.boxes
    assert_allclose([low + 0.005, high - 0.005], [tip.min(axis=0), tip.max(axis=0)], atol=0.0055)


def test_each_strategy_weighs_the_sites_as_it_says(lab):
    def weights(strategy):
        return np.array(list(train(lab, strategy=strategy, rounds=1).state.rounds[0].weights.values()))

    ticks = np.array([len(site.data.training) for site in lab.sites.values()])
    cubes = cube_scores([site.data.boxes for site in lab.sites.values()])
    assert cubes.argmax() == ticks.argmin() == 2
    expected = {"fedprox": ticks, "fedcubeq": ticks * cubes, "fedcubenq": cubes, "uniform": np.ones(3)}
    for strategy, own in expected.items():
        assert_allclose(weights(strategy), own / own.sum(), rtol=1e-6)
    assert weights("rarity")[2] > ticks[2] / ticks.sum()


def test_fedavg_is_flowers_own(lab):
    traffic = []
    result = train(lab, traffic, rounds=1)
    replies = []
    for own in training(traffic):
        count = MetricRecord({"num-examples": len(lab.sites[own.name].data.training)})
        content = RecordDict({"arrays": own.reply.content["arrays"], "metrics": count})
        replies.append(Message(content, reply_to=own.message))
    expected = FedAvg().aggregate_train(1, replies)[0]["weights"].numpy()
    assert_allclose(last_weights(result), expected, atol=1e-6)
    assert np.abs(expected - weights_in(replies[0])).max() > 1e-3


@pytest.mark.parametrize(("strategy", "mu"), [("fedavg", 0.0), ("fedprox", 0.75)])
def test_a_site_descends_its_loss_with_the_proximal_term(lab, monkeypatch, strategy, mu):
    traffic, batches = [], batches_drawn(monkeypatch)
    train(lab, traffic, strategy=strategy, rounds=1, steps=6, per_round=1, quorum=1)
    monkeypatch.undo()
    (own,) = training(traffic)
    request, data = messages.body_of(own.message, messages.TrainRequest), lab.sites[own.name].data
    network = shared_network(design_of("residual", lab.model._fitted), request.moments)
    network.read(data.residual)
    network.assign(weights_in(own.message))
    start = torch.tensor(network.vector())
    # Fused, as in the site: where a gradient is near zero, Adam magnifies the other kernel's rounding.
    optimiser = torch.optim.AdamW(network.parameters(), request.rate, weight_decay=network.decay, fused=True)
    assert len(batches) == 6
    for ticks, random in batches:
        assert set(ticks) <= set(data.training)
        target = torch.tensor(data.residual.targets[ticks, 0] / network.unit, dtype=torch.float32)
        moved = torch.nn.utils.parameters_to_vector(network.parameters()) - start
        optimiser.zero_grad()
        (torch.nn.functional.l1_loss(network(ticks, random), target) + mu / 2 * moved @ moved).backward()
        optimiser.step()
    assert_allclose(weights_in(own.reply), network.vector(), atol=1e-5)
