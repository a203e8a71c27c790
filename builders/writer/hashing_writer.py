"""A file writer that computes the SHA-256 of its output without a second pass.

The calling thread fills a ring of reused buffers. One thread hashes each full buffer while another writes it, so memory
use is independent of the file size.
"""

import hashlib
import itertools
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from builders.writer.install import open_temporary_file

_BUFFER_BYTES = 1 << 21
"""Each thread must acquire the GIL once per buffer, so a small buffer stalls it while the caller runs Python code."""
_BUFFER_COUNT = 4


class HashingWriter:
    def __init__(self, file: IO[bytes], hash_executor: ThreadPoolExecutor, write_executor: ThreadPoolExecutor) -> None:
        self.file = file
        self.size = 0
        self._hash_executor, self._write_executor = hash_executor, write_executor
        self._digest = hashlib.sha256()
        self._buffers = itertools.cycle(memoryview(bytearray(_BUFFER_BYTES)) for _ in range(_BUFFER_COUNT))
        self._buffer, self._filled_size = next(self._buffers), 0
        self._pending_futures: deque[tuple[Future[Any], ...]] = deque()

    def reserve_region(self, max_size: int) -> memoryview:
        """Return a view of up to `max_size` next output bytes, which the caller must fill before the next call."""
        if self._filled_size == _BUFFER_BYTES:
            self._submit_buffer(max_pending_count=_BUFFER_COUNT - 1)
            self._buffer, self._filled_size = next(self._buffers), 0
        region = self._buffer[self._filled_size : self._filled_size + max_size]
        self._filled_size += len(region)
        self.size += len(region)
        return region

    def write(self, content: bytes) -> None:
        remaining = memoryview(content)
        while remaining:
            region = self.reserve_region(len(remaining))
            region[:], remaining = remaining[: len(region)], remaining[len(region) :]

    def finalize_digest(self) -> str:
        """Wait until all bytes are written to `file`, and return their SHA-256."""
        self._submit_buffer(max_pending_count=0)
        return self._digest.hexdigest()

    def _submit_buffer(self, max_pending_count: int) -> None:
        content = self._buffer[: self._filled_size]
        self._pending_futures.append(
            (
                self._hash_executor.submit(self._digest.update, content),
                self._write_executor.submit(self.file.write, content),
            )
        )
        while len(self._pending_futures) > max_pending_count:
            for future in self._pending_futures.popleft():
                future.result()


@contextmanager
def open_hashing_writer(staging_directory: Path) -> Iterator[HashingWriter]:
    """Yield a writer whose `file` is deleted on exit unless it was passed to `commit_temporary_file`."""
    with (
        open_temporary_file(staging_directory) as file,
        ThreadPoolExecutor(1) as hash_executor,
        ThreadPoolExecutor(1) as write_executor,
    ):
        yield HashingWriter(file, hash_executor, write_executor)
