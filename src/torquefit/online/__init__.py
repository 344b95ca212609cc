"""What runs beside a fitted model: the guard, payloads, adaptation and contacts."""

from torquefit.online._adapter import Adapter
from torquefit.online._contacts import ContactObserver
from torquefit.online._payload import Payload, weigh
from torquefit.online._tool import Tool

__all__ = ["Adapter", "ContactObserver", "Payload", "Tool", "weigh"]
