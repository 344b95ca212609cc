import msgspec


class NetworkResults(msgspec.Struct, frozen=True):
    def text(self) -> str:
        """For the terminal."""
        raise NotImplementedError
