"""Reading and editing users' XML files, keeping their comments and layout."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from lxml import etree

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.files import lacks_memory, out_of_memory

Element = Any  # lxml ships no types


def parse(content: bytes, source: str, root_tag: str) -> Element:
    """Return the top element of a user's XML. No entity is expanded, and nothing is fetched.

    Raises:
        InputError: If it is broken, declares entities, or has another top element than `root_tag`.
    """
    parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False, strip_cdata=False)
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        if error.code == etree.ErrorTypes.ERR_NO_MEMORY or lacks_memory(error):
            raise out_of_memory(source) from None
        cause = f"The XML is broken ({error.msg})."
        raise InputError(
            f"{source}, line {error.lineno}", cause, "Correct the file there.", "damaged-file"
        ) from None
    declared = root.getroottree().docinfo.internalDTD
    if declared is not None and declared.entities():
        cause = "It declares XML entities, which are not expanded."
        raise InputError(source, cause, "Write their values in place.", "unsupported")
    if root.tag != root_tag:
        cause = f"Its top element is <{root.tag}>, not <{root_tag}>."
        raise InputError(place(source, root), cause, "Check that this is the right file.", "unknown-format")
    return root


def serialise(root: Element) -> bytes:
    """Return the whole document as UTF-8."""
    return etree.tostring(root.getroottree(), xml_declaration=True, encoding="utf-8") + b"\n"


def place(source: str, element: Element) -> str:
    """Return the file and line of an element, for a message."""
    return f"{source}, line {element.sourceline}"


def numbers(source: str, element: Element | None, attribute: str, default: list[float]) -> Floats:
    """An attribute's finite numbers, as many as `default` has."""
    text = None if element is None else element.get(attribute)
    if element is None or text is None:
        return np.array(default, dtype=float)
    try:
        values = [float(word) for word in text.split()]
    except ValueError:
        values = []
    if len(values) != len(default) or not all(map(math.isfinite, values)):
        wanted = "a finite number" if len(default) == 1 else f"{len(default)} finite numbers"
        mend = "Expand the file with xacro first." if "$" in text else "Correct the value."
        cause = f"<{element.tag}> has {attribute}='{text[:80]}', which is not {wanted}."
        raise InputError(place(source, element), cause, mend, "damaged-file")
    return np.array(values)


def spell(values: float | Iterable[float]) -> str:
    """Numbers as attribute text that reads back to the same values."""
    return " ".join(repr(float(value) + 0.0) for value in np.ravel(np.asarray(values)))


def append(parent: Element, tag: str) -> Element:
    """A new last child, indented like its siblings."""
    siblings = list(parent)
    element = etree.SubElement(parent, tag)
    if siblings:
        element.tail, siblings[-1].tail = siblings[-1].tail, parent.text
    else:
        indent = "\n" + "  " * sum(1 for _ in parent.iterancestors())
        parent.text, element.tail = indent + "  ", indent
    return element


def child(parent: Element, tag: str) -> Element:
    """The first child of this tag, added if there is none."""
    found = parent.find(tag)
    return append(parent, tag) if found is None else found
