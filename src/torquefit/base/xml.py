"""Reading and editing users' XML files, keeping their comments and layout."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import numpy as np
from lxml import etree

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.files import lacks_memory, out_of_memory, to_text

Element = Any  # lxml ships no types

# Each kind matches even if it is never closed, so that no text is scanned twice.
_MARKUP = re.compile(
    r"""<!--(?P<comment>.*?)(?P<closed>-->|\Z) | <!\[CDATA\[.*?(?:\]\]>|\Z) | (?P<declaration><\?xml\s[^>]*>?)
    | (?P<tag><[^\s<>!?/](?:[^"'<>]++|"[^"]*+"|'[^']*+')*+>?) | (?P<text>[^<]+)""",
    re.DOTALL | re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"""(?<![^\s"'])([^\s="']++)(\s*+=\s*+)("[^"]*+"|'[^']*+')""")
_BARE_AMPERSAND = re.compile(r"&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[\da-fA-F]+);)")


def parse(content: bytes, source: str, root_tag: str | None = None) -> Element:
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
    if root_tag not in (None, root.tag):
        cause = f"Its top element is <{root.tag}>, not <{root_tag}>."
        raise InputError(place(source, root), cause, "Check that this is the right file.", "unknown-format")
    return root


def standard(content: bytes) -> bytes:
    """Return a file of ROS or MuJoCo as standard XML with no default namespace. Lines keep their numbers.

    Both read with TinyXML, which knows no namespaces or encodings and forgives slips that change no
    meaning. A file that needs no change is returned as it is, and what is truly broken stays broken.
    """
    with suppress(InputError):
        if not parse(content, "").xpath("//*[namespace-uri() and name() = local-name()]"):
            return content
    text = _MARKUP.sub(_standard_markup, to_text(content).rstrip("\0"))
    return _with_prefixes_declared(text).encode()


def _standard_markup(found: re.Match[str]) -> str:
    def attribute(parts: re.Match[str]) -> str:
        if parts[1] == "xmlns":
            return "\n" * parts[0].count("\n")
        return " " * (parts.string[parts.start() - 1] in "\"'") + parts[0].replace("<", "&lt;")

    if found["closed"]:
        return "<!--" + re.sub(r"(?<=-)(?=-|\Z)|[\0-\x08\x0b\x0c\x0e-\x1f]", " ", found["comment"]) + "-->"
    if found["declaration"]:
        return "\n" * found[0].count("\n")
    if found["tag"]:
        return _ATTRIBUTE.sub(attribute, _BARE_AMPERSAND.sub("&amp;", found[0]))
    return _BARE_AMPERSAND.sub("&amp;", found[0]) if found["text"] else found[0]


def _with_prefixes_declared(text: str) -> str:
    def names(tag: str) -> list[str]:
        return [re.split(r"[\s/>]", tag[1:], maxsplit=1)[0], *(x[1] for x in _ATTRIBUTE.finditer(tag))]

    tags = [found for found in _MARKUP.finditer(text) if found["tag"]]
    if not tags:
        return text
    top = names(tags[0][0])
    used = {name.partition(":")[0] for tag in tags for name in names(tag[0]) if ":" in name}
    missing = used - {"xml", "xmlns", *(name.removeprefix("xmlns:") for name in top if ":" in name)}
    at = tags[0].start() + 1 + len(top[0])
    return text[:at] + "".join(f' xmlns:{x}="urn:{quote(x)}"' for x in sorted(missing)) + text[at:]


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
