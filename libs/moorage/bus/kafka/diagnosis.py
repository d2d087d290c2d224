"""Says why a broker cannot be used, which aiokafka does not pass on."""

import asyncio
import os
import ssl

from aiokafka import errors

from moorage.bus.kafka.aiokafka_internals import PROBE_TIMEOUT, probe_mechanisms, probe_metadata
from moorage.bus.kafka.security import BadSecret, Security

# What a call to aiokafka raises when the broker is at fault. TimeoutError is an OSError.
FAILURES = (errors.KafkaError, OSError)
# What aiokafka raises when an ACL is missing.
REFUSALS = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
    errors.ClusterAuthorizationFailedError,
)


def cause(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {error.reason or error}"
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno)
    if isinstance(error, REFUSALS):
        return f"an ACL is missing ({error}), and `moorage topics` lists those that are needed"
    return str(error) or type(error).__name__


async def diagnose(hosts: list[tuple[str, int]], security: Security) -> str:
    """Says what is wrong with the first address that accepts a connection, or else why the last one refused."""
    for host, port in hosts:
        try:
            async with asyncio.timeout(1):
                _, stream = await asyncio.open_connection(host, port)
        except OSError as error:
            why = cause(error)
        else:
            stream.close()
            return await _diagnose(host, port, security)
    return why


async def _diagnose(host: str, port: int, security: Security) -> str:
    try:
        arguments = security.for_connection()
        await probe_metadata(host, port, **arguments)
    except BadSecret as error:
        return str(error)
    except ssl.SSLCertVerificationError as error:
        return (
            f"its certificate is not trusted ({error.verify_message.rstrip('.')}): "
            "check kafka.tls.caFile, and that the certificate names this host"
        )
    except errors.SaslAuthenticationFailed:
        return f"it rejects the user {arguments['sasl_plain_username']!r} or the password in kafka.sasl.passwordFile"
    except errors.IllegalSaslStateError:
        return "this port takes no SASL: remove kafka.sasl from the Configuration, or use another port"
    except TimeoutError as error:
        return cause(error)
    except FAILURES:
        return await _mismatch(host, port, security, arguments["ssl_context"])
    return "a connection was lost"


async def _mismatch(host: str, port: int, security: Security, context: ssl.SSLContext | None) -> str:
    """Finds out what the port expects. None of these probes carries a password."""
    mechanisms = await _mechanisms(host, port, context)
    if mechanisms and not security.sasl:
        return f"this port needs SASL ({', '.join(mechanisms)}): set kafka.sasl in the Configuration"
    if mechanisms and security.sasl:
        if security.sasl.mechanism not in mechanisms:
            return f"this port does not take {security.sasl.mechanism}, only {', '.join(mechanisms)}"
        return "it drops the connection during SASL: check the user and the password"
    if mechanisms is None and security.tls:
        if await _mechanisms(host, port, None) is not None:
            return "this port takes no TLS: remove kafka.tls from the Configuration, or use another port"
        if security.tls.cert_file:
            return f"it drops TLS connections, so it may not trust the certificate in {security.tls.cert_file}"
        return "it drops TLS connections, so it may need a client certificate: set kafka.tls.certFile and keyFile"
    if mechanisms is None and await _speaks_tls(host, port):
        return "this port needs TLS: set kafka.tls in the Configuration"
    return "it takes connections, but drops them or does not speak Kafka"


async def _mechanisms(host: str, port: int, context: ssl.SSLContext | None) -> list[str] | None:
    """The SASL mechanisms that the port offers, or None if it does not answer."""
    protocol = "SSL" if context else "PLAINTEXT"
    try:
        return await probe_mechanisms(host, port, security_protocol=protocol, ssl_context=context)
    except FAILURES:
        return None


async def _speaks_tls(host: str, port: int) -> bool:
    try:
        async with asyncio.timeout(PROBE_TIMEOUT):
            # This context trusts nobody, so the handshake ends as soon as a certificate is shown.
            await asyncio.open_connection(host, port, ssl=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    except OSError as error:
        return isinstance(error, ssl.SSLCertVerificationError)
    return True
