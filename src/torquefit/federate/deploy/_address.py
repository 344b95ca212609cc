"""Where the coordinator listens."""

from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from torquefit.base.errors import InputError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        try:
            parts = urlsplit(f"//{text}")
            if parts.hostname and parts.port is not None and parts.netloc == text and "@" not in text:
                return cls(parts.hostname.encode("idna").decode(), parts.port)
        except ValueError:
            pass
        mend = "Write HOST:PORT, such as 127.0.0.1:9092 or [::1]:9092."
        raise InputError(text, "This is not an address.", mend)

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
