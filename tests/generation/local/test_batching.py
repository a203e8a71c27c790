import asyncio
import os
from dataclasses import replace

import pytest

from avdc_schema.errors import RunStoppedError, WorkerError
from avhub.workers.pool import WorkerPool
from avhub.workers.process import ProcessWorker
from generation.local import base
from generation.local.batching import RequestBatcher


def run_requests(requests, worker_count=1, error=None):
    """Return the results of (key, value, weight) `requests` and the batches. A negative value raises `error`."""
    batches = []

    async def run_batch(key, values):
        batches.append((key, values))
        await asyncio.sleep(0)
        if min(values) < 0:
            raise error
        return [10 * value for value in values]

    async def gather_results():
        batcher = RequestBatcher(run_batch, worker_count)
        return await asyncio.gather(*(batcher.run_request(*request) for request in requests), return_exceptions=True)

    return asyncio.run(gather_results()), batches


def test_waiting_requests_with_one_key_share_a_call():
    results, batches = run_requests([("a", 1, 0.1), ("b", 2, 0.1), ("a", 3, 0.1)])
    assert (results, batches) == ([10, 20, 30], [("a", [1, 3]), ("b", [2])])


def test_total_weight_of_a_batch_is_bounded():
    _, batches = run_requests([("a", value, weight) for value, weight in enumerate([0.5, 0.5, 0.5, 3, 0.1])])
    assert [values for _, values in batches] == [[0, 1], [2], [3], [4]]


def test_idle_workers_get_equal_shares():
    _, batches = run_requests([("a", value, 0) for value in range(6)], worker_count=3)
    assert [values for _, values in batches] == [[0, 1], [2, 3], [4, 5]]


def test_failed_request_does_not_fail_its_batch():
    error = ValueError("invalid request")
    results, _ = run_requests([("a", value, 0) for value in (1, -1, 2)], error=error)
    assert results == [10, error, 20]


def test_error_that_stops_the_run_is_not_retried():
    error = RunStoppedError("no model")
    results, batches = run_requests([("a", value, 0) for value in (1, -1)], error=error)
    assert (results, len(batches)) == ([error, error], 1)


def test_cancelled_request_does_not_affect_its_batch():
    async def cancel_first_request():
        async def run_batch(key, values):
            tasks[0].cancel()
            return values

        batcher = RequestBatcher(run_batch, 1)
        tasks = [asyncio.create_task(batcher.run_request("a", value, 0)) for value in range(2)]
        return await tasks[1]

    assert asyncio.run(cancel_first_request()) == 1


def count_requests_or_exit(key, requests):
    if "crash" in requests:
        os._exit(1)
    return [f"{request} of {len(requests)}" for request in requests]


def run_jobs(run, video_ids):
    async def gather_results():
        jobs = (base.get_or_run_job(run, id, 1, str, "tagger.tag", ("model",), id, 1) for id in video_ids)
        return await asyncio.gather(*jobs, return_exceptions=True)

    return asyncio.run(gather_results())


@pytest.fixture
def process_run(run, monkeypatch):
    monkeypatch.setattr(base, "_run_job", count_requests_or_exit)
    with WorkerPool([ProcessWorker({})]) as pool:
        yield replace(run, model_workers=pool)


def test_batch_spans_videos_and_each_result_is_cached_separately(process_run):
    assert run_jobs(process_run, ["a", "b"]) == ["a of 2", "b of 2"]
    assert run_jobs(process_run, ["b", "c"]) == ["b of 2", "c of 1"]


def test_worker_crash_fails_only_the_video_that_causes_it(process_run):
    first, error, last = run_jobs(process_run, ["a", "crash", "b"])
    assert (first, last) == ("a of 1", "b of 1")
    assert isinstance(error, WorkerError)
