import errno
import hashlib
import random
from pathlib import Path
from unittest import mock

import pytest

from builders.writer.hashing_writer import open_hashing_writer


@pytest.mark.parametrize("size", [0, 64, 256, 257, 10_000])
def test_reused_buffers_are_written_and_hashed_in_order(tmp_path, monkeypatch, size):
    monkeypatch.setattr("builders.writer.hashing_writer._BUFFER_BYTES", 64)
    content = random.Random(size).randbytes(size)
    with open_hashing_writer(tmp_path) as output:
        for offset in range(0, size, 100):
            output.write(content[offset : offset + 100])
        assert (output.finalize_digest(), output.size) == (hashlib.sha256(content).hexdigest(), size)
        output.file.flush()
        assert Path(output.file.name).read_bytes() == content


def test_failed_write_raises_even_if_later_writes_succeed(tmp_path, monkeypatch):
    monkeypatch.setattr("builders.writer.hashing_writer._BUFFER_BYTES", 64)
    with open_hashing_writer(tmp_path) as output:
        output.file = mock.Mock(**{"write.side_effect": [OSError(errno.ENOSPC, "No space left"), 64]})
        output.write(bytes(128))
        with pytest.raises(OSError, match="No space left"):
            output.finalize_digest()
    assert list(tmp_path.iterdir()) == []
