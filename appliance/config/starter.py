"""The settings that a first start writes."""

from importlib.resources import files

from appliance.config.edit import new_secret
from appliance.config.folder import DataFolder, write_whole


def write_starter_settings(folder: DataFolder) -> None:
    secret_file = folder.secrets / "github"
    if not secret_file.exists():
        write_whole(secret_file, new_secret("github") + "\n")
    text = (files("appliance.config") / "starter.toml").read_text(encoding="utf-8")
    if folder.settings_file.parent != folder.path:
        text = text.replace("secrets/github", str(secret_file))
    write_whole(folder.settings_file, text)
