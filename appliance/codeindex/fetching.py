"""Fetching from a repository's default branch: first its folders, then the files that are needed.

No clone is kept, and nothing is checked out.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from shutil import rmtree

from dulwich.client import HTTPUnauthorized, Urllib3HttpGitClient, default_urllib3_manager
from dulwich.errors import GitProtocolError, NotGitRepository
from dulwich.object_store import DiskObjectStore, ObjectStoreGraphWalker
from dulwich.objects import ObjectID
from dulwich.refs import HEADREF

from appliance.codeindex.database import scratch_folder
from appliance.codeindex.orders import CannotIndex, Order
from appliance.model.text import one_line
from appliance.model.units import GIB, KIB, MIB, spell_size

LARGEST_FILE_BYTES = 512 * KIB
LARGEST_FETCH_BYTES = GIB
SILENCE_SECONDS = 120
# Files asked for by id come whatever their size. Past either of these, all the small files are asked for.
MOST_BY_ID = 200
MOST_BYTES_BY_ID = 16 * MIB


class Remote:
    def __init__(self, order: Order, objects: DiskObjectStore) -> None:
        self.objects = objects
        self._url = order.url
        self._most_bytes = min(LARGEST_FETCH_BYTES, order.room_bytes // 2)
        # dulwich sends the password to this origin alone, wherever a redirect leads.
        self._client = Urllib3HttpGitClient(
            order.url,
            pool_manager=default_urllib3_manager(None, base_url=order.url),
            username=order.token and "x-access-token",
            password=order.token,
            timeout=SILENCE_SECONDS,
            quiet=True,
        )

    def fetch_tip(self, known_commit: ObjectID | None) -> ObjectID | None:
        """The newest commit, if there is any. Unless it is the known one, its folders are fetched."""
        return self._fetch(lambda tip: [tip] if tip and tip != known_commit else [], 1, b"blob:none")

    def fetch_files(self, commit: ObjectID, blobs: Iterable[ObjectID]) -> None:
        """Those that are still missing afterwards are too large."""
        missing = list({blob for blob in blobs if blob not in self.objects})
        if not missing:
            return
        if len(missing) <= MOST_BY_ID:
            with suppress(CannotIndex):
                self._fetch(lambda tip: missing, None, None, MOST_BYTES_BY_ID)
                return
        self._fetch(lambda tip: [commit], 1, b"blob:limit=%d" % (LARGEST_FILE_BYTES + 1))

    def _fetch(
        self,
        wants: Callable[[ObjectID | None], list[ObjectID]],
        depth: int | None,
        only: bytes | None,
        most_bytes: int = LARGEST_FETCH_BYTES,
    ) -> ObjectID | None:
        most_bytes = min(most_bytes, self._most_bytes)
        pack, keep_pack, drop_pack = self.objects.add_pack()

        def receive(data: bytes) -> int:
            if pack.tell() + len(data) > most_bytes:
                drop_pack()
                limit = "the limit" if most_bytes == LARGEST_FETCH_BYTES else "all that the disk can spare"
                raise CannotIndex("hopeless", f"its files take more than {spell_size(most_bytes)}, {limit}")
            return pack.write(data)

        try:
            result = self._client.fetch_pack(
                self._url,
                lambda refs, depth=None: wants(refs.get(HEADREF)),
                ObjectStoreGraphWalker([], lambda commit: []),
                receive,
                depth=depth,
                ref_prefix=[HEADREF],
                filter_spec=only,
            )
        except (NotGitRepository, HTTPUnauthorized):
            raise CannotIndex(
                "failed", f"{self._url} does not exist, or the credential cannot read it"
            ) from None
        except GitProtocolError as error:
            raise CannotIndex("overloaded", f"cannot fetch {self._url}: {one_line(str(error))}") from None
        keep_pack()
        return result.refs.get(HEADREF)


@contextmanager
def remote_of(order: Order) -> Iterator[Remote]:
    # A server that cannot filter sends all the files at once, which is no cause for a warning.
    warnings.filterwarnings("ignore", "object filtering")
    scratch = scratch_folder(Path(order.index_file))
    rmtree(scratch, ignore_errors=True)
    scratch.mkdir(mode=0o700)
    try:
        with closing(DiskObjectStore.init(scratch)) as objects:
            yield Remote(order, objects)
    finally:
        rmtree(scratch, ignore_errors=True)
