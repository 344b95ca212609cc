"""Libraries that only an extra installs."""

from importlib.util import find_spec

from torquefit.base.errors import InputError


def require(extra: str, purpose: str, *modules: str) -> None:
    """Says how to install `extra` if one of its `modules` is missing. It imports none of them."""
    if missing := [module for module in modules if find_spec(module) is None]:
        mend = f'In torquefit\'s source folder, run:  pip install ".[{extra}]"'
        cause = f"It needs {', '.join(missing)}, from the extra '{extra}'."
        raise InputError(purpose, cause, mend, code="missing-extra")
