"""Fetching the tip of a repository's default branch. No clone is kept, and nothing is checked out."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from shutil import rmtree
from typing import NamedTuple

from dulwich.client import HTTPUnauthorized, Urllib3HttpGitClient, default_urllib3_manager
from dulwich.errors import GitProtocolError, NotGitRepository
from dulwich.object_store import BaseObjectStore, DiskObjectStore, ObjectStoreGraphWalker
from dulwich.objects import ObjectID
from dulwich.refs import HEADREF

from appliance.codeindex.orders import CannotIndex, Order
from appliance.model.text import one_line
from appliance.model.units import GIB, KIB, spell_size

LARGEST_FILE_BYTES = 512 * KIB
LARGEST_FETCH_BYTES = GIB
SILENCE_SECONDS = 120


class Snapshot(NamedTuple):
    # None for a repository with no commit yet.
    commit_id: str | None
    objects: BaseObjectStore


@contextmanager
def fetched(order: Order, known_commit: str | None) -> Iterator[Snapshot]:
    """The newest commit, less its large files and whatever the known commit had."""
    scratch = Path(order.scratch_folder)
    rmtree(scratch, ignore_errors=True)
    scratch.mkdir(mode=0o700)
    try:
        with closing(DiskObjectStore.init(scratch)) as objects:
            yield Snapshot(_fetch(order, known_commit, objects), objects)
    finally:
        rmtree(scratch, ignore_errors=True)


def _fetch(order: Order, known_commit: str | None, objects: DiskObjectStore) -> str | None:
    known = {ObjectID(known_commit.encode())} if known_commit else set()
    most_bytes = min(LARGEST_FETCH_BYTES, order.room_bytes // 2)
    pack, keep_pack, _ = objects.add_pack()

    def receive(data: bytes) -> int:
        if pack.tell() + len(data) > most_bytes:
            limit = "the limit" if most_bytes == LARGEST_FETCH_BYTES else "all that the disk can spare"
            raise CannotIndex("hopeless", f"its files take more than {spell_size(most_bytes)}, {limit}")
        return pack.write(data)

    # Servers that cannot filter send the large files too, which is no cause for a warning.
    warnings.filterwarnings("ignore", "object filtering")
    try:
        result = _client(order).fetch_pack(
            order.url,
            lambda refs, depth=None: list({refs[HEADREF]} - known) if HEADREF in refs else [],
            ObjectStoreGraphWalker(known, lambda commit: [], shallow=set(known)),
            receive,
            depth=1,
            ref_prefix=[HEADREF],
            filter_spec=b"blob:limit=%d" % (LARGEST_FILE_BYTES + 1),
        )
    except (NotGitRepository, HTTPUnauthorized):
        raise CannotIndex("failed", f"{order.url} does not exist, or the credential cannot read it") from None
    except GitProtocolError as error:
        raise CannotIndex("overloaded", f"cannot fetch {order.url}: {one_line(str(error))}") from None
    keep_pack()
    head = result.refs.get(HEADREF)
    return head.decode() if head else None


def _client(order: Order) -> Urllib3HttpGitClient:
    # dulwich sends the password to this origin alone, wherever a redirect leads.
    return Urllib3HttpGitClient(
        order.url,
        pool_manager=default_urllib3_manager(None, base_url=order.url),
        username=order.token and "x-access-token",
        password=order.token,
        timeout=SILENCE_SECONDS,
        # A thin pack would build on objects that we did not keep.
        thin_packs=False,
        quiet=True,
    )
