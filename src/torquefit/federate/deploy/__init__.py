"""The rounds between real machines: keys, the coordinator's port, and a site's connection to it."""

import logging

from torquefit.federate.deploy._keys import CoordinatorKeys, SiteKeys, make_keys
from torquefit.federate.deploy._link import open_link, shut_down_sites, wait_for_reconnection
from torquefit.federate.deploy._node import Address, serve

__all__ = [
    "Address",
    "CoordinatorKeys",
    "SiteKeys",
    "make_keys",
    "open_link",
    "serve",
    "shut_down_sites",
    "wait_for_reconnection",
]

# Flower logs every call, with text that a peer chose. What matters to a user is a notice of ours.
logging.getLogger("flwr").setLevel(logging.CRITICAL)
