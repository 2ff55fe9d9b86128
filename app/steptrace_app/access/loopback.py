"""Whether a name is this machine's alone. 0.0.0.0 is not: a server on it can be reached."""

import ipaddress


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
