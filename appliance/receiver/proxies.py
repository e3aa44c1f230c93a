"""Who sent a request, when proxies stand between."""

from collections.abc import Sequence
from ipaddress import ip_address, ip_network

from aiohttp import web


def is_trusted(address: str | None, trusted_proxies: Sequence[str]) -> bool:
    try:
        peer = ip_address(address or "")
    except ValueError:
        return False
    peer = getattr(peer, "ipv4_mapped", None) or peer
    return any(peer in ip_network(network, strict=False) for network in trusted_proxies)


def client_address(request: web.BaseRequest, trusted_proxies: Sequence[str]) -> str | None:
    """The nearest hop that is not a trusted proxy. Whatever lies beyond it, anyone could have written."""
    address = request.remote
    hops = ",".join(request.headers.getall("X-Forwarded-For", ())).replace(",", " ").split()
    while hops and is_trusted(address, trusted_proxies):
        address = hops.pop()
    return address
