def excite() -> None:
    raise NotImplementedError
