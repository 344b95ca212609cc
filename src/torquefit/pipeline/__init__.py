"""Whole jobs. The demo loads MuJoCo, so it is imported on use."""

from torquefit.pipeline._adapt import adapt, adaptation_text
from torquefit.pipeline._check import check, find
from torquefit.pipeline._contacts import contacts, contacts_text
from torquefit.pipeline._excite import excite, preview_path, run_excite
from torquefit.pipeline._export_c import export_c
from torquefit.pipeline._fit import OUTPUTS, fit
from torquefit.pipeline._neural import export_onnx
from torquefit.pipeline._payload import payload, payload_text
from torquefit.pipeline._simulate import simulate
from torquefit.pipeline._use import evaluate, export_mjcf, export_urdf, measure, write_prediction

__all__ = [
    "OUTPUTS",
    "adapt",
    "adaptation_text",
    "check",
    "contacts",
    "contacts_text",
    "evaluate",
    "excite",
    "export_c",
    "export_mjcf",
    "export_onnx",
    "export_urdf",
    "find",
    "fit",
    "measure",
    "payload",
    "payload_text",
    "preview_path",
    "run_excite",
    "simulate",
    "write_prediction",
]
