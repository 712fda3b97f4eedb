"""Certificate verification for the clients that use Python's `ssl` module."""

import ssl


def match_librdkafka_verification(context: ssl.SSLContext) -> None:
    """Make `context` accept the certificates that librdkafka accepts.

    librdkafka uses OpenSSL's default flags. Python adds two: the first rejects common private
    certificates, such as those with no Authority Key Identifier, and the second accepts a chain
    that ends at an intermediate CA. The chain and the host name are still verified.
    """
    context.verify_flags &= ~(ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN)
