"""Whether a host name is a loopback address. 0.0.0.0 is not: other machines can reach it."""

import ipaddress


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
