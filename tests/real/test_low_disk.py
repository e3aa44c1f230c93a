"""On a real filesystem that runs low, finished deliveries go before any sender is refused."""

import pytest

from appliance.model.units import MIB
from tests.support.load import Load, api, eventually, forwarding, stored_ids, until_all_done
from tests.support.small_disk import small_disk


async def test_finished_deliveries_make_way_before_any_is_refused(tmp_path, destination):
    async with small_disk(tmp_path / "data", forwarding(destination)) as disk:
        # Twice what the disk holds, even compressed.
        async with Load(disk.process, repositories=4, pause=0.02, size=200_000) as load:
            await load.until_more(2000)
        load.assert_all_answered()
        await load.assert_forwarded_in_order(destination)
        assert "removed early" in str((await api(disk.process, "GET", "/status"))["notices"])


@pytest.mark.parametrize(("senders", "size", "count"), [(16, 200_000, 2000), (4, 4_000_000, 100)])
async def test_a_flood_does_not_outrun_removal_which_leaves_the_newest(tmp_path, senders, size, count):
    async with small_disk(tmp_path / "data") as disk:
        async with Load(disk.process, repositories=senders, pause=0, size=size) as load:
            await load.until_more(count)
        load.assert_all_answered()
        assert 0 < len(await stored_ids(disk.process)) < count / 2


async def test_none_is_refused_when_another_program_takes_all_that_is_free(tmp_path):
    async with small_disk(tmp_path / "data", megabytes=240) as disk:

        async def spare_has_grown():
            return (disk.folder / "spare-space").stat().st_size > 30 * MIB

        async with Load(disk.process, repositories=1, size=12_000_000) as load:
            await load.until_more(10)
        await until_all_done(disk.process)
        # The log then starts empty, so deleting even one of those bodies needs new space.
        await disk.process.stop()
        await disk.start()
        await eventually(spare_has_grown)

        disk.fill()
        async with Load(disk.process) as load:
            await load.until_more(100)
        load.assert_all_answered()
