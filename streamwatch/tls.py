"""Decides which certificates are accepted, alike on every version of Python."""

import ssl

import httpx


def with_usual_checks(context: ssl.SSLContext) -> ssl.SSLContext:
    """Check a certificate's chain, dates and host name, as Java and curl do.

    Python 3.13 also demands extensions that many private authorities lack, such as those from `openssl req -x509`.
    """
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def https_context() -> ssl.SSLContext:
    """Trust the public authorities, or those in `SSL_CERT_FILE` or `SSL_CERT_DIR`."""
    return with_usual_checks(httpx.create_ssl_context())
