"""The coordinator's certificate and the sites' keys, as PEM files in a folder for each party.

The certificate signs itself and can sign no other. A site trusts it alone, so there is no authority's key
to guard, and the coordinator may move to another address.
"""

import os
import re
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
    load_pem_public_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from torquefit.base.errors import InputError
from torquefit.base.files import read_bytes, write_files
from torquefit.federate._flower import public_pem

CERTIFICATE = "coordinator.crt"
COORDINATOR_KEY = "coordinator.key"
SITE_KEY = "site.key"
LIFETIME = timedelta(days=5 * 365)
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")


@dataclass(frozen=True)
class CoordinatorKeys:
    """The coordinator's certificate and private key, and the public keys of its sites."""

    certificate: Path
    key: Path
    sites: dict[bytes, str]  # The name of each public key that may join.

    @classmethod
    def load(cls, folder: Path) -> "CoordinatorKeys":
        """Read the folder `coordinator` of `make_keys`. A key that others can read is refused."""
        _require(folder, COORDINATOR_KEY, "coordinator")
        if _certificate(folder).public_key() != _private_key(folder / COORDINATOR_KEY).public_key():
            mend = "Restore the two files that were made together."
            raise InputError(
                folder, f"{COORDINATOR_KEY} is not the key of {CERTIFICATE}.", mend, code="mismatch"
            )
        sites: dict[bytes, str] = {}
        for path in sorted(folder.glob("*.pub")):
            _check_name(path.stem)
            key = _read(path, load_pem_public_key, ec.EllipticCurvePublicKey, "an elliptic-curve public key")
            if (owner := sites.setdefault(public_pem(key), path.stem)) != path.stem:
                cause = f"This is also the key of '{owner}'."
                raise InputError(path, cause, "Give each site its own.", code="duplicate")
        if not sites:
            raise InputError(
                folder, "It holds no site's public key.", "Run:  torquefit federate keys", code="not-found"
            )
        return cls(folder / CERTIFICATE, folder / COORDINATOR_KEY, sites)


@dataclass(frozen=True)
class SiteKeys:
    """A site's private key, and the coordinator's certificate."""

    folder: Path
    key: ec.EllipticCurvePrivateKey
    trust: ssl.SSLContext  # Accepts the coordinator's certificate, and no other.

    @classmethod
    def load(cls, folder: Path) -> "SiteKeys":
        """Read a folder `sites/NAME` of `make_keys`. A key that others can read is refused."""
        _require(folder, SITE_KEY, "sites/NAME")
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trust.minimum_version = ssl.TLSVersion.TLSv1_3
        trust.load_verify_locations(cadata=_certificate(folder).public_bytes(Encoding.DER))
        trust.check_hostname = False  # Names tell apart the certificates of an authority; here is only one.
        return cls(folder, _private_key(folder / SITE_KEY), trust)


def make_keys(names: Sequence[str], folder: Path) -> list[Path]:
    """Make or add to the coordinator's folder of keys, and make one for each site.

    Args:
        names: The new sites' names.
        folder: Gets `coordinator` and `sites/NAME`.

    Returns:
        The folders that were written to.

    Raises:
        InputError: If a name is unusable or has a key already. Nothing is written then.
    """
    for name in names:
        _check_name(name)
        if [other.lower() for other in names].count(name.lower()) > 1:
            raise InputError(name, "This name is given twice.", "Give each site its own.", code="duplicate")
    home, files = folder / "coordinator", {}
    if os.path.lexists(home / CERTIFICATE):
        certificate = _certificate(home)
    else:
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = _certify(key)
        files[home / COORDINATOR_KEY] = _private_pem(key)
        files[home / CERTIFICATE] = certificate.public_bytes(Encoding.PEM)
    for name in names:
        key = ec.generate_private_key(ec.SECP256R1())
        files[home / f"{name}.pub"] = public_pem(key.public_key())
        files[folder / "sites" / name / SITE_KEY] = _private_pem(key)
        files[folder / "sites" / name / CERTIFICATE] = certificate.public_bytes(Encoding.PEM)
    # Checked here too, so that a refusal leaves no empty folder.
    if existing := next(filter(os.path.lexists, files), None):
        cause, mend = "It exists, and keys are never overwritten.", "Choose another name or folder."
        raise InputError(existing, cause, mend, code="exists")
    folders = list(dict.fromkeys(path.parent for path in files))
    new = [own for own in folders if not os.path.lexists(own)]
    write_files(files, private=True, overwrite=False)
    for own in new:
        with suppress(OSError):  # The files are private already; this also hides the sites' names.
            own.chmod(0o700)
    return folders


def _private_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def _certify(key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "torquefit coordinator")])
    start = datetime.now(UTC) - timedelta(days=1)  # A site's clock may be behind.
    return (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + LIFETIME)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, SHA256())
    )


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"'{name}'",
            "This cannot name a site.",
            "Use up to 40 letters, digits, _ and -.",
            code="bad-argument",
        )


def _require(folder: Path, key: str, expected: str) -> None:
    if not os.path.lexists(folder / key):
        mend = f"Give the folder {expected} that `torquefit federate keys` made."
        raise InputError(folder, f"There is no {key} to be read here.", mend, code="not-found")


def _certificate(folder: Path) -> x509.Certificate:
    found = _read(folder / CERTIFICATE, x509.load_pem_x509_certificate, x509.Certificate, "a certificate")
    if found.not_valid_after_utc < datetime.now(UTC):
        cause = f"It expired on {found.not_valid_after_utc:%Y-%m-%d}."
        raise InputError(folder / CERTIFICATE, cause, "Make new keys in a new folder.", code="expired")
    return found


def _private_key(path: Path) -> ec.EllipticCurvePrivateKey:
    what = "an elliptic-curve private key without a password"
    key = _read(path, lambda pem: load_pem_private_key(pem, None), ec.EllipticCurvePrivateKey, what)
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise InputError(path, "Other users may read this key.", f"Run:  chmod 600 {path}", code="unsafe")
    return key


def _read(path: Path, parse: Callable[[bytes], object], kind: type, what: str) -> Any:
    content = read_bytes(path)
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(found := parse(content), kind):
            return found
    raise InputError(
        path, f"This is not {what} in PEM format.", "Restore the file, or make new keys.", code="damaged-file"
    )
