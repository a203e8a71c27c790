"""Workers that are actors on a Ray cluster. They run the same functions as local processes.

Every node needs avhub installed, and must mount the project and the source videos at the same paths.
"""

import logging
import os
import socket
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from avdc_media.watchdog import enable_stall_timeout
from avdc_schema.errors import UsageError, WorkerError
from avdc_schema.support.extras import require_extra
from avhub.workers.pool import Call, WorkerDiedError
from avhub.workers.sizing import get_model_worker_count, get_thread_limit_environment

require_extra("ray", "--ray", "ray")

import ray  # noqa: E402
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy  # noqa: E402

_CONNECT_TIMEOUT_SECONDS = 5


class _Actor:
    def __init__(self, environment: Mapping[str, str], driver_paths: Sequence[str]) -> None:
        os.environ.update(environment)
        # The driver's paths include the project directory if that has plugins.
        sys.path += [path for path in driver_paths if path not in sys.path]
        enable_stall_timeout()

    def run(self, call: Call) -> Any:
        function, args, kwargs = call
        return function(*args, **kwargs)


class RayWorker:
    def __init__(self, node_id: str, thread_count: int, **resources: int) -> None:
        # Soft affinity lets Ray reschedule the actor when its node fails.
        self._options = {"scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=True), **resources}
        self._thread_count = thread_count
        self.uses_gpu = bool(resources.get("num_gpus"))
        self._actor: Any = None
        self._stopped = False
        self._lock = threading.Lock()

    def run(self, call: Call) -> Any:
        with self._lock:
            if self._stopped:
                raise WorkerError("the run was stopped")
            if self._actor is None:
                environment = get_thread_limit_environment(self._thread_count)
                self._actor = ray.remote(_Actor).options(**self._options).remote(environment, sys.path)
            result_reference = self._actor.run.remote(call)
        try:
            return ray.get(result_reference)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError:
            self._kill_actor()
            raise WorkerDiedError("its Ray worker died, or was ended at the time limit") from None

    def stop(self) -> None:
        self._stopped = True
        self._kill_actor()

    def _kill_actor(self) -> None:
        with self._lock:
            if self._actor is not None:
                ray.kill(self._actor)
                self._actor = None


def create_ray_workers(address: str) -> list[RayWorker]:
    return [
        RayWorker(node_id, 1, num_cpus=1) for node_id, core_count, _ in _list_nodes(address) for _ in range(core_count)
    ]


def create_ray_model_workers(address: str) -> list[RayWorker]:
    """Return workers on the GPUs of the cluster at `address`, if any.

    The workers reserve no cores, because media workers may hold all cores.
    """
    nodes = _list_nodes(address)
    use_gpus = any(gpu_count for _, _, gpu_count in nodes)
    worker_counts = [
        (node_id, core_count, gpu_count if use_gpus else core_count and get_model_worker_count(core_count))
        for node_id, core_count, gpu_count in nodes
    ]
    return [
        RayWorker(node_id, max(1, core_count // worker_count), num_cpus=0, num_gpus=int(use_gpus))
        for node_id, core_count, worker_count in worker_counts
        for _ in range(worker_count)
    ]


def _list_nodes(address: str) -> list[tuple[str, int, int]]:
    """Return the id, core count and GPU count of each live node of the cluster at `address`."""
    if not ray.is_initialized():
        _connect_to_cluster(address)
    live_nodes = [(node["NodeID"], node["Resources"]) for node in ray.nodes() if node["Alive"]]
    nodes = [(node_id, int(resources.get("CPU", 0)), int(resources.get("GPU", 0))) for node_id, resources in live_nodes]
    if not any(core_count for _, core_count, _ in nodes):
        raise UsageError(f"The Ray cluster at {address} has no CPU cores. Start its worker nodes first.")
    return nodes


def _connect_to_cluster(address: str) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        if address != "auto":
            # Ray itself retries a wrong address for many minutes.
            parts = urlsplit(address if "://" in address else f"//{address}")
            if not parts.hostname or not parts.port:
                raise ValueError('it is not HOST:PORT or "auto"')
            socket.create_connection((parts.hostname, parts.port), _CONNECT_TIMEOUT_SECONDS).close()
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"No Ray cluster answers at {address}: {error}. Start one with `ray start --head`.") from error
