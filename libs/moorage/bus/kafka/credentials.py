"""A cluster's TLS and SASL as Faust takes them, for its `broker_credentials`."""

from faust import SASLCredentials, SSLCredentials

from moorage.bus.kafka.clients import Cluster


def faust_credentials(cluster: Cluster) -> SASLCredentials | SSLCredentials | None:
    security = cluster.security
    arguments = security.for_client()
    if security.sasl:
        return SASLCredentials(
            username=arguments["sasl_plain_username"],
            password=arguments["sasl_plain_password"],
            ssl_context=arguments["ssl_context"],
            mechanism=security.sasl.mechanism,
        )
    return SSLCredentials(arguments["ssl_context"]) if security.tls else None
