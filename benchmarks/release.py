"""Packing beside `webdataset.ShardWriter` followed by SHA-256, and the share of a release that 1% more videos renew.

The input is 500 MP4s of 1.8 MB that need no remux (one clip, made distinct by a `free` box of random bytes), each with
a full-size record of 20 questions, in the page cache, split 90/5/5 and in shards of at most 1 GB. Neither side syncs
to disk. The sides take turns, and each time is the best of three turns. A turn is two runs in a row, because on a
virtual machine the cost of fresh page cache depends on what ran just before, and can exceed that of the job.

- `peer`: a ShardWriter for each split is given every MP4's bytes and its record, already serialised. Then each tar is
  hashed with `hashlib.file_digest`.
- `shards`: the same job, which is the media shards and their checksums, by `builders.writer.shards.write_shard` in this
  process. Like `pack`, it trusts the MP4s' own checksums from `add`.
- `parallel_shards`: `shards` with 50 videos per shard and one thread per core. One shard's checksum is sequential.
- `sha256` and `copy`: its lower bounds. They hash or copy the MP4s with one thread per core.
- `pack`: the whole of `avhub.pack` on a fresh project. It also parses and validates every record, and writes the three
  text configs, the tables, the card and the manifest, none of which `peer` does.
- `peer_whole`: those further outputs the usual way, on top of `peer`. The records are validated with Pydantic, the
  text configs go through ShardWriters and the tables through pyarrow, and all is hashed. It has no index or card.

Memory is the peak of Python's allocations while one shard is written, for a tenth of the videos and for all of them.
`upload_share` is the bytes of files that the first version lacks, card and manifest included, over all the bytes of
the version with 1% more videos.
"""

import os
import random
import shutil
import time
import tracemalloc
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched

import pyarrow as pa
import pyarrow.parquet as pq
import webdataset

from avdc_schema import SPLITS, Record
from avdc_schema.support.hashing import compute_file_sha256
from avhub.api.pack import pack
from builders.rows import iter_config_rows, iter_table_rows
from builders.writer.layout import ShardAssignment
from builders.writer.parts import get_table_schema
from builders.writer.shards import MediaLocation, write_shard
from tests.support.clips import make_clip
from tests.support.datasets import add_records
from tests.support.records import make_record

VIDEO_BYTES = 1_800_000
SHARD_BYTES = 10**9
PARALLEL_SHARD_VIDEO_COUNT = 50
ROUND_COUNT = 3


def run_benchmark(scratch, quick):
    count = 100 if quick else 500
    samples = _make_samples(scratch / "videos", count + count // 100)
    initial_samples, added_samples = samples[:count], samples[count:]
    serialised = [
        (record.id, record.split, record.model_dump_json().encode(), path) for record, path in initial_samples
    ]
    media = [(record, _to_media_location(path)) for record, path in initial_samples]
    paths = [path for _, path in initial_samples]

    output_directory = scratch / "out"

    def pack_new_project():
        add_records(_clear_directory(output_directory), initial_samples)
        return _measure_seconds(pack, output_directory)

    candidates = {
        "peer": lambda: _measure_seconds(_write_peer_shards, serialised, _clear_directory(output_directory)),
        "shards": lambda: _measure_seconds(_write_shards, media, _clear_directory(output_directory)),
        "parallel_shards": lambda: _measure_seconds(_write_parallel_shards, media, _clear_directory(output_directory)),
        "sha256": lambda: _measure_seconds(_map_on_all_cores, compute_file_sha256, paths),
        "copy": lambda: _measure_seconds(
            _map_on_all_cores, partial(shutil.copy, dst=_clear_directory(output_directory)), paths
        ),
        "peer_whole": lambda: _measure_seconds(_write_peer_dataset, serialised, _clear_directory(output_directory)),
        "pack": pack_new_project,
    }
    times = defaultdict(list)
    for _ in range(1 if quick else ROUND_COUNT):
        for candidate, measure_once in candidates.items():
            times[candidate] += [measure_once(), measure_once()]
    best = {candidate: min(seconds) for candidate, seconds in times.items()}
    idle_seconds = _measure_seconds(pack, output_directory)

    before = _get_file_sizes(output_directory / "dataset")
    add_records(output_directory, added_samples)
    pack(output_directory)
    after = _get_file_sizes(output_directory / "dataset")
    uploaded_bytes = sum(size for path, size in after.items() if path not in before or "/" not in path)
    return {
        "videos": count,
        "megabytes": round(sum(video.size for _, video in media) / 1e6),
        **{f"{candidate}_seconds": round(seconds, 2) for candidate, seconds in best.items()},
        "shards_speedup": round(best["peer"] / best["shards"], 2),
        "pack_speedup_over_peer": round(best["peer"] / best["pack"], 2),
        "pack_speedup_over_peer_whole": round(best["peer_whole"] / best["pack"], 2),
        "pack_with_nothing_to_do_seconds": round(idle_seconds, 2),
        "peak_megabytes_small_shard": _measure_peak_megabytes(media[: count // 10], _clear_directory(output_directory)),
        "peak_megabytes_large_shard": _measure_peak_megabytes(media, _clear_directory(output_directory)),
        "upload_share": round(uploaded_bytes / sum(after.values()), 4),
    }


def _make_samples(directory, count):
    clip = make_clip(directory / "clip.mp4").read_bytes()
    padding_size = VIDEO_BYTES - len(clip)
    samples = []
    for number in range(count):
        split = {18: "validation", 19: "test"}.get(number % 20, "train")
        path = directory / f"{number}.mp4"
        path.write_bytes(clip + padding_size.to_bytes(4) + b"free" + random.Random(number).randbytes(padding_size - 8))
        samples.append((make_record(f"video{number}", split=split, segments=10, questions=20, words=40), path))
    return samples


def _to_media_location(path):
    return MediaLocation(path, path.stat().st_size, compute_file_sha256(path), trusted=True)


def _write_peer_shards(samples, output_directory):
    for split in SPLITS:
        with webdataset.ShardWriter(
            str(output_directory / f"{split}-%05d.tar"), maxsize=SHARD_BYTES, verbose=0
        ) as writer:
            for key, _, record, path in (sample for sample in samples if sample[1] == split):
                writer.write({"__key__": key, "mp4": path.read_bytes(), "json": record})
    return [compute_file_sha256(shard) for shard in output_directory.iterdir()]


def _write_peer_dataset(samples, output_directory):
    configs, tables = defaultdict(list), defaultdict(list)
    for _, split, content, _ in samples:
        record = Record.model_validate_json(content).model_dump()
        for config, key, row in iter_config_rows(record):
            configs[f"{config}-{split}"].append({"__key__": key, "json": row})
        for table, rows in iter_table_rows(record):
            tables[table, split] += rows
    for name, rows in configs.items():
        with webdataset.ShardWriter(
            str(output_directory / f"{name}-%05d.tar"), maxsize=SHARD_BYTES, verbose=0
        ) as writer:
            for row in rows:
                writer.write(row)
    for (table, split), rows in tables.items():
        pq.write_table(
            pa.Table.from_pylist(rows, get_table_schema(table)), output_directory / f"{table}-{split}.parquet"
        )
    return _write_peer_shards(samples, output_directory)


def _write_shards(samples, output_directory):
    for split in SPLITS:
        write_shard(
            output_directory, ShardAssignment(split, 0, 0), [sample for sample in samples if sample[0].split == split]
        )


def _write_parallel_shards(samples, output_directory):
    _map_on_all_cores(
        lambda shard: write_shard(output_directory, ShardAssignment("train", 0, shard[0]), shard[1]),
        enumerate(batched(samples, PARALLEL_SHARD_VIDEO_COUNT, strict=False)),
    )


def _map_on_all_cores(function, items):
    with ThreadPoolExecutor(os.process_cpu_count()) as executor:
        return list(executor.map(function, items))


def _measure_peak_megabytes(samples, output_directory):
    tracemalloc.start()
    write_shard(output_directory, ShardAssignment("train", 0, 0), samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return round(peak / 1e6, 1)


def _measure_seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def _clear_directory(directory):
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    return directory


def _get_file_sizes(dataset):
    return {path.relative_to(dataset).as_posix(): path.stat().st_size for path in dataset.rglob("*") if path.is_file()}
