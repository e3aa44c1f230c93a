import os

import pytest

from appliance.config.folder import DataFolder, write_whole
from appliance.host.layout import Layout
from appliance.host.sudo import hand_back, take_service_environment
from appliance.model.errors import UserError

OWNER = 4242
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")


@pytest.fixture
def folder(tmp_path):
    folder = DataFolder.find(tmp_path / "data")
    folder.create()
    os.chown(folder.path, OWNER, OWNER)
    return folder


@as_root
def test_roots_files_go_to_the_owner_but_not_what_links_lead_to(folder, tmp_path):
    outside, made = tmp_path / "outside", folder.path / "made" / "file"
    outside.touch()
    made.parent.mkdir()
    made.touch()
    (folder.path / "soft").symlink_to(outside)
    (folder.path / "hard").hardlink_to(outside)
    hand_back(folder)
    assert [path.stat().st_uid for path in (made, made.parent, outside)] == [OWNER, OWNER, 0]


@as_root
def test_root_does_not_write_through_the_owners_link_to_a_file_of_its_own(folder, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("root's")
    folder.settings_file.symlink_to(outside)
    os.lchown(folder.settings_file, OWNER, OWNER)
    with pytest.raises(UserError, match="another user's link"):
        write_whole(folder.settings_file, "new")
    os.chown(outside, OWNER, OWNER)
    write_whole(folder.settings_file, "new")
    assert outside.read_text() == "new"


def test_the_environment_file_reads_as_systemd_reads_it(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"SET": "already"})
    layout = Layout(tmp_path)
    layout.private.mkdir(parents=True)
    layout.environment.write_bytes(
        b"# A=1\r\n; B=2\r\nBARE = a b=c#d \r\nQUOTED='x y'\r\nEMPTY=\r\nSET=again"
    )
    take_service_environment(layout)
    assert os.environ.pop("CREDENTIALS_DIRECTORY") == str(layout.credentials)
    assert os.environ == {"BARE": "a b=c#d", "QUOTED": "x y", "EMPTY": "", "SET": "already"}
