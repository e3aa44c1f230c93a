"""Listening sockets: those that systemd hands over, and those bound here."""

import errno
import os
import socket

from appliance.config.values import Address
from appliance.model.errors import UserError

BACKLOG = 4096
FIRST_INHERITED_DESCRIPTOR = 3


def inherited() -> dict[int, socket.socket]:
    """The sockets of a socket unit, by port. They can be taken only once."""
    if os.environ.pop("LISTEN_PID", None) != str(os.getpid()):
        return {}
    found: dict[int, socket.socket] = {}
    for place in range(int(os.environ.pop("LISTEN_FDS", 0))):
        one = socket.socket(fileno=FIRST_INHERITED_DESCRIPTOR + place)
        if one.family not in (socket.AF_INET, socket.AF_INET6) or one.type != socket.SOCK_STREAM:
            raise UserError("the socket unit may hold only TCP addresses, each as ListenStream=")
        one.set_inheritable(False)
        if found.setdefault(address_of(one)[1], one) is not one:
            raise UserError(f"the socket unit names port {address_of(one)[1]} twice; name it once")
    return found


def bind(key: str, address: Address) -> socket.socket:
    host, port = address
    if host == "::" and not socket.has_dualstack_ipv6():
        host = "0.0.0.0"
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=host == "::")
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        table, _, name = key.partition(".")
        remedy = f"change `{name}` under [{table}]"
        if error.errno == errno.EACCES:
            remedy = f"let systemd open it with `sudo hookstead install`, or {remedy}"
        raise UserError(f"cannot listen on {host}:{port}: {cause}; {remedy}") from None


def address_of(bound: socket.socket) -> Address:
    return Address(bound.getsockname()[:2])


def serves(bound: Address, wanted: Address) -> bool:
    """Whether a socket's address is what the settings ask for."""
    everywhere = {bound[0], wanted[0]} <= {"0.0.0.0", "::"}
    return bound == wanted or (everywhere and bound[1] == wanted[1])
