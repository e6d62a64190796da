"""How a switch knows its controller."""

import ssl


def trusting(ca_pem: str) -> ssl.SSLContext:
    """Accept only a server certificate from this CA, which issues them to the controller alone.

    Names are not compared, so a controller may be reached by any address. A switch's certificate cannot
    pass for a server's, since it lacks that extended key usage.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.load_verify_locations(cadata=ca_pem)
    return context
