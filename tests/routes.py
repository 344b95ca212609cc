"""One interface to every way of running a model tick by tick. A refused tick gives None."""

import json
import os

import numpy as np

import torquefit as tf
from tests.compiled import Compiled


def onnx_session(content):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnx
    import onnxruntime

    onnx.checker.check_model(content, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options)


class StreamRoute:
    def __init__(self, model, folder):
        self.stream = model.stream()

    def step(self, q, dq, ddq, dt):
        try:
            return self.stream.step(q, dq, ddq, dt)
        except tf.TorquefitError:
            return None


class CRoute:
    def __init__(self, model, folder):
        self.code = Compiled(model, folder, "-O0")

    def step(self, q, dq, ddq, dt):
        status, torque = self.code.call("step", self.code.state, q, dq, ddq, float(dt), 0)
        assert not status or not torque.any()
        return None if status else torque


class OnnxRoute:
    def __init__(self, model, folder):
        tf.export_onnx(model, folder / "arm.onnx")
        self.session = onnx_session((folder / "arm.onnx").read_bytes())
        self.facts = {k: json.loads(x) for k, x in self.session.get_modelmeta().custom_metadata_map.items()}
        self.names = [port.name for port in self.session.get_inputs()]
        self.state = np.zeros(self.session.get_inputs()[0].shape)

    def step(self, q, dq, ddq, dt, ahead=()):
        rows = [np.array(x, dtype=float).reshape(1, -1) for x in (self.state, dt, q, dq, ddq, *ahead)]
        outputs = self.session.run(None, dict(zip(self.names, rows, strict=True)))
        torque, self.residual, self.uncertainty = (x[0] for x in outputs[:3])
        self.state, refused = outputs[3], (self.uncertainty == 1e6).all()
        assert not refused or not torque.any()
        return None if refused else torque


ROUTES = {"stream": StreamRoute, "c": CRoute, "onnx": OnnxRoute}


def along(route, *motion):
    return np.array([route.step(*row) for row in zip(*motion, strict=True)])
