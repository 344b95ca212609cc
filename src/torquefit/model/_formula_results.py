import msgspec


class FormulaResults(msgspec.Struct, frozen=True):
    def text(self) -> str:
        """For the terminal."""
        raise NotImplementedError
