"""The rounds between real machines. The coordinator's end is `link`, which loads a web server.

This builds on parts of Flower that it does not promise to keep, so `pyproject.toml` allows one minor version.
"""

import logging

from torquefit.federate.deploy._address import Address
from torquefit.federate.deploy._keys import CoordinatorKeys, SiteKeys, make_keys
from torquefit.federate.deploy._node import serve

__all__ = ["Address", "CoordinatorKeys", "SiteKeys", "make_keys", "serve"]

# Flower logs every call, with text that a peer chose. What matters to a user is a notice of ours.
logging.getLogger("flwr").setLevel(logging.CRITICAL)
