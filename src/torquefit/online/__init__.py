"""What runs beside a fitted model: the guard, payloads, adaptation and contacts."""

from torquefit.online._adapter import Adapter
from torquefit.online._contacts import ContactObserver
from torquefit.online._guard import Guard
from torquefit.online._payload import Payload, weigh
from torquefit.online._replay import Adaptation, Contacts, replay_adapter, replay_observer
from torquefit.online._tool import Tool
from torquefit.online._wrench import Wrench, find_wrench

__all__ = [
    "Adaptation",
    "Adapter",
    "ContactObserver",
    "Contacts",
    "Guard",
    "Payload",
    "Tool",
    "Wrench",
    "find_wrench",
    "replay_adapter",
    "replay_observer",
    "weigh",
]
