"""Reads a kubeconfig's certificates, and makes a TLS context from them in memory."""

import ssl
from base64 import b64decode
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple


class Certificates(NamedTuple):
    """All in PEM. Without an authority, the system's are trusted."""

    authority: bytes = b""
    certificate: bytes = b""
    key: bytes = b""
    verify: bool = True


def read_pem(field: str, data: str, path: str) -> bytes:
    """What a kubeconfig's field holds in place, or else in the file that it names."""
    try:
        content = b64decode(data) if data else Path(path).read_bytes() if path else None
    except OSError as error:
        raise ValueError(f"{field}: cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise ValueError(f"{field}-data is not base64") from None
    # A file that is being rewritten is empty for a moment, which must not mean "trust the system's authorities".
    if content == b"":
        raise ValueError(f"{field} is empty")
    return content or b""


def context_for(certificates: Certificates) -> ssl.SSLContext:
    """Raises ValueError if the certificates cannot be used."""
    try:
        # Text around the certificates, such as a comment, need not be ASCII.
        authority = certificates.authority.decode("ascii", "ignore")
        context = ssl.create_default_context(cadata=authority or None)
    except ssl.SSLError:
        raise ValueError("the certificate authority holds no certificates in PEM") from None
    # These are kubectl's rules. Python's differ by version: 3.13 wants extensions that many clusters' CAs leave out.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    if not certificates.verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificates.certificate:
        # The ssl module reads only files. These have no name, so even a process that is killed leaves no key behind.
        with TemporaryFile(buffering=0) as chain, TemporaryFile(buffering=0) as key:
            for file, content in ((chain, certificates.certificate), (key, certificates.key)):
                file.write(content)
                file.seek(0)
            try:
                # Without a password, OpenSSL would ask the terminal for one.
                context.load_cert_chain(f"/dev/fd/{chain.fileno()}", f"/dev/fd/{key.fileno()}", password="")
            except ssl.SSLError:
                raise ValueError("the client's certificates and key are not an unencrypted pair in PEM") from None
    return context
