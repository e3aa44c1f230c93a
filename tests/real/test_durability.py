"""A 2xx means on disk, and a 503 comes in time, whatever happens to the process, its lock or its disk."""

import re

import aiohttp
import apsw

from tests.support.kills import survive_kills
from tests.support.load import Load, api, forwarding, post_hook
from tests.support.small_disk import small_disk


async def test_twenty_kills_lose_and_reorder_nothing(launch, destination):
    await survive_kills(launch, destination, 20)


async def test_the_log_is_synced_between_each_request_and_its_answer(launch, tmp_path):
    trace = tmp_path / "trace"
    calls = "read,recvfrom,write,writev,sendto,sendmsg,pwrite64,fsync,fdatasync"
    process = await launch(wrapper=("strace", "-f", "--seccomp-bpf", "-y", "-e", calls, "-o", trace))
    async with aiohttp.ClientSession() as http:
        for number in range(10):
            assert (await post_hook(http, process, b'{"number": %d}' % number)).status == 202
    await api(process, "GET", "/status")
    await process.kill()

    # R: request read. W: log written. S: log synced. A: answer sent.
    story, syncing = "", set()
    for line in trace.read_text().splitlines():
        thread, call = line.split(maxsplit=1)
        if re.match(r"f(data)?sync\(\d+<.*-wal>", call):
            syncing.add(thread)
        if thread in syncing and call.endswith("= 0"):
            syncing.remove(thread)
            story += "S"
        story += "W" * bool(re.match(r"pwrite64\(\d+<.*-wal>", call))
        story += "R" * ('"POST /hooks/github' in call) + "A" * ('"HTTP/1.1 202' in call)
    exchanges = re.findall("R[^R]*?A", story)
    assert len(exchanges) == 10
    assert all("WS" in exchange for exchange in exchanges), story


def assert_prompt(refusals):
    assert all(answer.retry_after and answer.seconds < 2.2 for answer in refusals), refusals


async def health_of(process):
    async with aiohttp.request("GET", f"{process.public}/healthz") as response:
        return response.status


async def test_anothers_write_lock_gets_senders_a_prompt_503_until_it_is_released(launch, destination):
    process = await launch(forwarding(destination))
    other = apsw.Connection(str(process.folder.database))
    other.set_busy_timeout(20_000)
    async with Load(process, pause=0.05) as load:
        await load.until_more(20)
        other.execute("BEGIN IMMEDIATE")
        assert_prompt(await load.until_refused(16))
        assert await health_of(process) == 503
        other.close()
        await load.until_more(20)
    assert await health_of(process) == 200
    await load.assert_stored_once()
    await load.assert_forwarded_in_order(destination)


async def test_a_full_disk_gets_senders_a_prompt_503_even_across_restarts(tmp_path, destination):
    # Nothing is finished while the destination is away, so nothing can be removed to make room.
    await destination.stop()
    async with small_disk(tmp_path / "data", forwarding(destination)) as disk, Load(disk.process) as load:
        await load.until_more(200)
        disk.fill()
        assert_prompt(await load.until_refused(16))
        assert await health_of(disk.process) == 503

        for end in (disk.process.kill, disk.process.stop):
            disk.fill()
            await end()
            disk.fill()
            await disk.start()
            assert_prompt(await load.until_refused(16))

        disk.empty()
        await load.until_more(100)
        await load.stop()
        assert await health_of(disk.process) == 200
        await destination.start()
        await load.assert_stored_once()
        await load.assert_forwarded_in_order(destination)


async def test_it_starts_on_a_disk_that_filled_while_it_was_stopped(tmp_path):
    async with small_disk(tmp_path / "data") as disk:
        await api(disk.process, "GET", "/status")
        assert await disk.process.stop() == 0
        disk.fill()
        await disk.start()
        async with Load(disk.process) as load:
            assert_prompt(await load.until_refused(8))
            disk.empty()
