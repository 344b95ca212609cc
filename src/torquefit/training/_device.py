"""Where PyTorch computes."""

import torch

from torquefit.base.errors import InputError, suggest


def choose_device(name: str) -> torch.device:
    """The name `auto` gives the first that this machine has of CUDA, Apple's MPS and the processor."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(kind for kind, found in present.items() if found))
    if name not in present:
        raise InputError("device", f"'{name}' is not known.", suggest(str(name), ["auto", *present]))
    if not present[name]:
        raise InputError("device", f"PyTorch finds no '{name}' device here.", "Use auto or cpu.")
    return torch.device(name)
