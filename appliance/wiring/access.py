"""Who may use the admin listener."""

from appliance.access.accounts import Accounts
from appliance.access.audit import AuditLog
from appliance.access.directory import Directory
from appliance.access.gate import Gate
from appliance.access.passwords import Passwords
from appliance.access.sessions import Sessions
from appliance.api import tokens, users
from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    directory, passwords = core.parts.add(Directory(core.store)), Passwords()
    await directory.load()
    gate = core.parts.add(Gate(directory, core.current, core.clock))
    core.parts.add(Accounts(directory, passwords))
    core.parts.add(Sessions(directory, passwords, core.clock))
    core.parts.add(AuditLog(core.store))
    core.api.add([*users.endpoints, *tokens.endpoints])
    core.background.append(gate.keep_noting_uses)
