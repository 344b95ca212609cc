"""Rounds with unsound replies, a missed quorum, or a stop."""

import json

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.browser import MARKUP
from tests.errors import raises
from tests.federated_lab import QUICK, grid_of, last_weights, train, training, weights_in
from torquefit.federate.rounds import CHECKPOINT, coordinate, run_rounds
from torquefit.federate.rounds._messages import FAULTS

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
    "NaN": (with_weights(lambda x: np.append(x[1:], np.float32("nan"))), "not-finite"),
    "short": (with_weights(lambda x: x[1:]), "weights-shape"),
    "square": (with_weights(lambda x: x[None]), "weights-shape"),
    "integers": (with_weights(lambda x: x.astype("i4")), "weights-shape"),
    "header": (with_array(_claiming_terabytes), "weights-shape"),
    "huge": (with_weights(lambda x: x + 1e30), "moved-too-far"),
    "empty": (in_training(lambda message, _: Message(RecordDict(), reply_to=message)), "weights-shape"),
    "body": (in_training(_with_body(b'{"error": NaN}')), "malformed"),
    "error": (in_training(lambda message, _: Message(Error(2, MARKUP), reply_to=message)), "failed"),
}


@pytest.mark.parametrize(("change", "why"), UNSOUND.values(), ids=UNSOUND)
def test_an_unsound_update_is_left_out(lab, change, why):
    traffic = []
    result = train(lab, traffic, {"west": change}, rounds=1, strategy="uniform")
    assert result.state.rounds[0].left_out == {"west": FAULTS[why]}
    sound = [weights_in(own.reply) for own in training(traffic) if own.name != "west"]
    assert_allclose(last_weights(result), np.mean(sound, axis=0), atol=1e-7)


def test_a_misshapen_description_or_verdict_is_left_out(lab, caplog):
    def cut(kind, key):
        def change(message, reply):
            if message.metadata.message_type != kind:
                return reply
            body = json.loads(reply.content["body"]["json"])
            return _with_body(json.dumps(body | {key: body[key][1:]}).encode())(message, reply)

        return change

    result = train(
        lab, None, {"west": cut("query", "scatter"), "north": cut("evaluate", "physical")}, quorum=1
    )
    assert (list(result.state.sites), list(result.evaluations)) == (["east", "north"], ["east"])
    assert [line.partition(":")[0] for line in caplog.messages] == ["west", "north"]
    assert [own["error"] is None for own in result.sites()] == [False, True]


def test_a_round_that_misses_the_quorum_asks_everyone(lab):
    result = train(lab, None, {"east": UNSOUND["NaN"][0]}, rounds=4, per_round=2)
    assert [list(past.weights) for past in result.state.rounds] == [["north", "west"]] * 4
    assert any(past.left_out for past in result.state.rounds)
    with raises("no-quorum", kind=tf.DataError):
        train(lab, quorum=4)


def test_a_stopped_training_resumes_to_the_same_weights(lab, tmp_path):
    settings, fitted, done, traffic = (
        msgspec.structs.replace(QUICK, rounds=4, quorum=3),
        lab.model._fitted,
        [],
        [],
    )
    broken = grid_of(lab, west=lambda *pair: UNSOUND["NaN"][0](*pair) if len(done) == 2 else pair[1])
    with raises("no-quorum", kind=tf.DataError):
        coordinate(broken, lab.model, settings, tmp_path, on_round=done.append)
    assert [path.name for path in tmp_path.iterdir()] == [CHECKPOINT]
    saved, whole = (tmp_path / CHECKPOINT).read_bytes(), run_rounds(grid_of(lab), fitted, settings)
    assert (
        coordinate(grid_of(lab, traffic), lab.model, settings, tmp_path).state.weights == whole.state.weights
    )
    assert len(training(traffic)) == 6
    assert not (tmp_path / CHECKPOINT).exists()

    def rounds_run(content, **changes):
        (tmp_path / CHECKPOINT).write_bytes(content)
        done.clear()
        own = msgspec.structs.replace(settings, **changes)
        result = run_rounds(grid_of(lab), fitted, own, tmp_path, on_round=done.append)
        assert result.state.weights == whole.state.weights
        return [past.number for past in done]

    assert rounds_run(saved, quorum=1) == [3, 4]
    short = json.dumps(json.loads(saved) | {"weights": "AAAAAA=="}).encode()
    assert rounds_run(saved[:500]) == rounds_run(short) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "change", [{"settings": {"rounds": 2, "steps": 3}}, {"model": "another"}, {"version": 99}]
)
def test_another_trainings_checkpoint_is_never_overwritten(lab, tmp_path, change):
    run_rounds(grid_of(lab), lab.model._fitted, QUICK, tmp_path)
    path = tmp_path / CHECKPOINT
    path.write_text(other := json.dumps(json.loads(path.read_text()) | change))
    with raises("mismatch", path):
        coordinate(grid_of(lab), lab.model, QUICK, tmp_path)
    assert path.read_text() == other
