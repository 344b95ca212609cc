"""A stored network: one answer by every route, at any rate, and only from a sound file."""

import io
import json
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import torquefit as tf
from tests.arms import multisine, rms
from tests.errors import raises
from tests.made_models import random_network
from tests.networks import with_random_network
from tests.routes import OnnxRoute
from torquefit.model import Parts, network_inputs
from torquefit.residual.neural._ensemble import Ensemble
from torquefit.residual.neural._examples import Examples, scaled

ARCHITECTURES = ["mlp", "gru", "transformer", "bigru"]


def along(dynamics, time):
    states, elapsed = multisine(time, 3, 5), np.diff(time, prepend=-np.inf)
    return states, elapsed, dynamics.network_outputs(states, elapsed, {})


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_export_a_stream_and_a_batch_agree(job, tmp_path, architecture):
    with_random_network(job.model, architecture).save(tmp_path / "model.tfit")
    model = tf.load(tmp_path / "model.tfit")
    exported = OnnxRoute(model, tmp_path)
    assert exported.facts["torquefit.joints"] == job.arm.joints
    assert exported.facts["torquefit.look_ahead"] == model.look_ahead

    # An uneven clock, with steps of several ticks and a gap that restarts the memory.
    steps = np.random.default_rng(0).uniform(0.002, 0.01, 1200)
    steps[[200, 400]] = 0.13, 2.0
    episode = job.arm.episode(7, time=np.cumsum(steps))
    *states, dt = model.states(episode)
    plan = model._fitted.dynamics.plan(states, dt) or ()
    stream, outputs = model.stream(), []
    for k in range(len(dt)):
        now, ahead = (tuple(x[k] for x in signals) for signals in ((*states, dt), plan))
        torque = exported.step(*now, ahead)
        outputs.append([torque, exported.residual, exported.uncertainty, stream.step(*now, ahead=ahead)])
    torque, residual, uncertainty, streamed = np.swapaxes(outputs, 0, 1)
    batch, physical = model.predict(episode), job.model.predict(episode)
    assert (rms(batch - physical) > 0.02).all()
    for found, wanted in (torque, batch), (streamed, batch), (residual, batch - physical):
        assert_allclose(found, wanted, rtol=0, atol=1e-9 * rms(batch).min())
    assert_allclose(uncertainty, model.uncertainty(episode), rtol=1e-9)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_pytorch_trains_the_function_that_predicts(job, architecture):
    dynamics = with_random_network(job.model, architecture)._fitted.dynamics
    opened = {"gain": np.ones(3), "reach": np.array([1e6, 2e6])}
    network = replace(dynamics.network, arrays=dynamics.network.arrays | opened)
    states, elapsed, (predicted, _) = along(
        replace(dynamics, network=network), np.arange(60) * network.design.tick
    )
    inputs = network_inputs(dynamics.drive.channels(states, elapsed, {})["joint"])
    examples = Examples(inputs, np.arange(60) == 0, None, None, None)
    fed, bank = (
        torch.tensor(x).float().expand(3, 1, -1, -1) for x in scaled(network.design, network.arrays, examples)
    )
    trained = Ensemble(network.design, network.arrays)(fed, bank[:, :, 15:]).mean(0)[0].detach()
    assert_allclose(trained, predicted[15:], atol=1e-5)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_residual_does_not_depend_on_the_rate(job, architecture):
    dynamics = with_random_network(job.model, architecture)._fitted.dynamics
    slow, fast = (along(dynamics, np.arange(3 * rate + 1) / rate)[2][0] for rate in (230, 1150))
    assert (rms(slow - fast[::5]) < 0.03 * rms(fast)).all()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_network_sees_no_further_than_it_declares(job, architecture):
    model = with_random_network(job.model, architecture)
    whole, cut = (along(model._fitted.dynamics, np.arange(rows) / 100)[2][0] for rows in (300, 200))
    same = 200 - round(100 * model.look_ahead)
    assert_allclose(whole[:same], cut[:same], atol=1e-12)
    assert np.allclose(whole[:200], cut) == (architecture != "bigru")


@pytest.mark.parametrize("left_out", ["gravity", "friction", "offsets"])
def test_a_coupled_arms_stream_leaves_parts_out_as_a_batch_does(job, load_urdf, left_out):
    fitted = with_random_network(job.model)._fitted
    arm = load_urdf(job.text, transmission={"matrix": [[1, 0, 0], [0, 1, 0], [0, 1, 1]]})._arm
    every_term = np.full_like(fitted.dynamics.coefficients, 0.1)
    dynamics = replace(
        fitted.dynamics, drive=replace(fitted.dynamics.drive, arm=arm), coefficients=every_term
    )
    stream = tf.Model(replace(fitted, variants={"model": dynamics})).stream(0.01, **{left_out: False})
    states, elapsed, _ = along(dynamics, np.arange(100) / 100)
    wanted = dynamics.torque(states, Parts(**{left_out: False}), elapsed)
    for _ in range(2):
        assert_allclose([stream.step(*state) for state in zip(*states, strict=True)], wanted, atol=1e-9)
        stream.reset()


def test_what_needs_a_past_or_a_plan_says_so(job, caplog):
    model, state = with_random_network(job.model, "bigru"), np.ones((3, 3))
    assert_array_equal(model.torque(*state), job.model.torque(*state))
    assert caplog.text.count("leaves the network out") == 1
    stream = model.stream(0.01)
    for code, call in (
        ("missing-signal", lambda: stream.step(*state)),
        ("not-finite", lambda: stream.step(*state, ahead=state * np.nan)),
    ):
        with raises(code):
            call()


@pytest.mark.parametrize(
    ("member", "change"),
    [
        ("network/gain.npy", lambda x: x[:2]),
        ("network/second_weights.npy", lambda x: x * np.nan),
        ("network/input_scale.npy", lambda x: 0 * x),
        ("network/reach.npy", lambda x: x[::-1]),
        ("network/bank_transition.npy", lambda x: 2 * x),
        ("manifest.json", {"tick": 0}),
        ("manifest.json", {"architecture": "gru"}),
        ("manifest.json", {"members": 1024, "width": 1024}),
    ],
)
def test_a_damaged_network_is_refused(job, tmp_path, member, change):
    with_random_network(job.model).save(tmp_path / "good.tfit")
    with zipfile.ZipFile(tmp_path / "good.tfit") as good, zipfile.ZipFile(tmp_path / "bad.tfit", "w") as bad:
        members = {name: good.read(name) for name in good.namelist()}
        if member == "manifest.json":
            manifest = json.loads(members[member])
            members[member] = json.dumps(manifest | {"network": manifest["network"] | change})
        else:
            np.save(buffer := io.BytesIO(), change(np.load(io.BytesIO(members[member]))))
            members[member] = buffer.getvalue()
        for name, content in members.items():
            bad.writestr(name, content)
    with raises("damaged-file", tmp_path / "bad.tfit"):
        tf.load(tmp_path / "bad.tfit")


def test_predicting_needs_no_extra(job, tmp_path):
    model = with_random_network(job.model)
    model.save(tmp_path / "model.tfit")
    script = f"""
import sys
sys.modules.update(torch=None, onnx=None, onnxruntime=None)
import torquefit as tf
print(tf.load("model.tfit").predict(tf.read({str(job.test)!r})).sum())
"""
    total = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert float(total) == pytest.approx(model.predict(tf.read(job.test)).sum())


def test_a_missing_extra_is_named(job, tmp_path, monkeypatch):
    for module in ("torch", "onnx"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(tf.InputError, match=r'pip install "\.\[onnx\]"'):
        tf.export_onnx(job.model, tmp_path / "arm.onnx")
    with pytest.raises(tf.InputError, match=r'pip install "\.\[neural\]"'):
        tf.fit(tf.Robot.load(job.urdf), tf.read(job.test), residual="neural")


def test_a_joint_that_does_not_use_the_network_keeps_the_physical_band(job):
    fitted, (log,) = job.model._fitted, tf.read(job.test)
    network = random_network("mlp", 3, gain=[0.0, 1.0, 0.0])
    network.arrays["band"] *= 1e-12
    model = tf.Model(replace(fitted, variants={"model": replace(fitted.dynamics, network=network)}))
    band, physical = model.uncertainty(log), job.model.uncertainty(log)
    assert_allclose(band[:, ::2], physical[:, ::2])
    assert (band[:, 1] < 0.1 * physical[:, 1]).all()
    stream = model.stream()
    stream.step(*(x[0] for x in model.states(log)))
    assert_allclose(stream.uncertainty, band[0])
