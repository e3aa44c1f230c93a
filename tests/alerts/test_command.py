from tests.alerts.rules import rule
from tests.support.process import run_cli


async def test_the_command_tests_lists_and_silences(start, channel):
    instance = await start(rule("ci", channel))
    status, printed = await run_cli(instance.folder, "alerts", "test", "ci")
    assert (status, printed.splitlines()[1].split()) == (0, ["ci", "json", "sent", "-"])
    await run_cli(instance.folder, "alerts", "silence")
    assert "silent = true" in instance.folder.settings_file.read_text()
    status, printed = await run_cli(instance.folder, "alerts", "test")
    assert (status, len(channel.received)) == (1, 1)
    _, printed = await run_cli(instance.folder, "alerts", "--state", "withheld", "--full")
    assert printed.count("Alerts reach this channel.") == 1
    assert "withheld (silent mode was on)" in printed
