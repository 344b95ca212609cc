"""Rounds with unsound replies, a missed quorum, or a stop."""

import json

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.browser import MARKUP
from tests.federated_lab import QUICK, grid_of, last_weights, train, training, weights_in
from torquefit.federate.rounds import CHECKPOINT, coordinate, run_rounds

# isort: split
from flwr.app import Array, ArrayRecord, Error, Message, RecordDict


def in_training(change):
    return lambda message, reply: (
        change(message, reply) if message.metadata.message_type == "train" else reply
    )


def with_array(make):
    def change(message, reply):
        reply.content["arrays"] = ArrayRecord({"weights": make(weights_in(reply))})
        return reply

    return in_training(change)


def with_weights(change):
    return with_array(lambda weights: Array(change(weights)))


def _claiming_terabytes(weights):
    sound = Array(weights)
    data = sound.data.replace(
        f"({len(weights)},), }}        ".encode(), f"({len(weights)}00000000,), }}".encode()
    )
    assert data != sound.data
    return Array(sound.dtype, sound.shape, sound.stype, data)


def _with_body(text):
    def change(message, reply):
        reply.content["body"]["json"] = text
        return reply

    return change


UNSOUND = {
    "NaN": (with_weights(lambda x: np.append(x[1:], np.float32("nan"))), "not finite"),
    "short": (with_weights(lambda x: x[1:]), "wrong shape"),
    "square": (with_weights(lambda x: x[None]), "wrong shape"),
    "integers": (with_weights(lambda x: x.astype("i4")), "wrong shape"),
    "header": (with_array(_claiming_terabytes), "wrong shape"),
    "huge": (with_weights(lambda x: x + 1e30), "moved farther"),
    "empty": (in_training(lambda message, _: Message(RecordDict(), reply_to=message)), "wrong shape"),
    "body": (in_training(_with_body(b'{"error": NaN}')), "malformed"),
    "error": (in_training(lambda message, _: Message(Error(2, MARKUP), reply_to=message)), "it failed"),
}


@pytest.mark.parametrize(("change", "why"), UNSOUND.values(), ids=UNSOUND)
def test_an_unsound_update_is_left_out(lab, change, why):
    traffic = []
    outcome = train(lab, traffic, {"west": change}, rounds=1, strategy="uniform")
    assert why in outcome.state.rounds[0].left_out["west"]
    sound = [weights_in(own.reply) for own in training(traffic) if own.name != "west"]
    assert_allclose(last_weights(outcome), np.mean(sound, axis=0), atol=1e-7)


def test_a_misshapen_description_or_verdict_is_left_out(lab, caplog):
    def cut(kind, key):
        def change(message, reply):
            if message.metadata.message_type != kind:
                return reply
            body = json.loads(reply.content["body"]["json"])
            return _with_body(json.dumps(body | {key: body[key][1:]}).encode())(message, reply)

        return change

    outcome = train(
        lab, None, {"west": cut("query", "scatter"), "north": cut("evaluate", "physical")}, quorum=1
    )
    assert (list(outcome.state.sites), list(outcome.verdicts)) == (["east", "north"], ["east"])
    assert caplog.text.count("west: It is left out, since its figures have the wrong shape") == 1
    assert "not judged" in outcome.text()


def test_a_round_that_misses_the_quorum_asks_everyone(lab):
    outcome = train(lab, None, {"east": UNSOUND["NaN"][0]}, rounds=4, per_round=2)
    assert [list(past.weights) for past in outcome.state.rounds] == [["north", "west"]] * 4
    assert any(past.left_out for past in outcome.state.rounds)
    with pytest.raises(tf.DataError, match="3 of 4 sites"):
        train(lab, quorum=4)


def test_a_stopped_training_resumes_to_the_same_weights(lab, tmp_path, caplog):
    settings, fitted, done, traffic = (
        msgspec.structs.replace(QUICK, rounds=4, quorum=3),
        lab.model._fitted,
        [],
        [],
    )
    broken = grid_of(lab, west=lambda *pair: UNSOUND["NaN"][0](*pair) if len(done) == 2 else pair[1])
    with pytest.raises(tf.DataError, match=r"Round 3 missed the quorum.*west is left out.*not finite"):
        coordinate(broken, lab.model, settings, tmp_path, on_round=done.append)
    assert [path.name for path in tmp_path.iterdir()] == [CHECKPOINT]
    saved, whole = (tmp_path / CHECKPOINT).read_bytes(), run_rounds(grid_of(lab), fitted, settings)
    assert (
        coordinate(grid_of(lab, traffic), lab.model, settings, tmp_path).state.weights == whole.state.weights
    )
    assert len(training(traffic)) == 6
    assert "resumes after round 2 of 4" in caplog.text
    assert not (tmp_path / CHECKPOINT).exists()

    caplog.clear()
    (tmp_path / CHECKPOINT).write_bytes(saved)
    run_rounds(grid_of(lab), fitted, msgspec.structs.replace(settings, quorum=1), tmp_path)
    assert "resumes after round 2 of 4" in caplog.text

    short = json.dumps(json.loads(saved) | {"weights": "AAAAAA=="}).encode()
    for content in saved[:500], short, saved.replace(b'"steps":2', b'"steps":3'):
        caplog.clear()
        (tmp_path / CHECKPOINT).write_bytes(content)
        assert run_rounds(grid_of(lab), fitted, settings, tmp_path).state.weights == whole.state.weights
        assert "starts afresh" in caplog.text
