"""[backup] and [encryption]: protecting what is stored."""

from appliance.config.values import Secret, Section


class Backup(Section):
    enabled: bool = True


class Encryption(Section):
    key: Secret
