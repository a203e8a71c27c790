from unittest import mock

from avhub.api.pack import pack
from avhub.workers.process import ProcessWorker
from tests.support.datasets import add_records, make_random_samples


def pack_and_list_worker_calls(directory):
    add_records(directory, make_random_samples(directory, range(6)))
    (directory / "avhub.toml").write_text("[dataset]\nshard_size = 35000\n")
    with mock.patch.object(ProcessWorker, "run", autospec=True, side_effect=ProcessWorker.run) as run_mock:
        manifest = pack(directory)
    return manifest, [call.args[1][0].__name__ for call in run_mock.call_args_list]


def test_only_large_packs_start_workers_and_both_write_the_same_files(tmp_path, monkeypatch):
    monkeypatch.setattr("builders.writer.layout.MAX_TEXT_BYTES", 1)
    driver_manifest, worker_calls = pack_and_list_worker_calls(tmp_path / "small")
    assert worker_calls == []
    monkeypatch.setattr("avhub.packing.writer._WORKER_START_BYTES", 20_000)
    worker_manifest, worker_calls = pack_and_list_worker_calls(tmp_path / "large")
    assert worker_calls == ["pack_shard"] * 6 + ["pack_part"] * 6
    assert worker_manifest == driver_manifest
