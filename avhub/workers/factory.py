"""Creates worker pools that are sized for the machine or the cluster."""

import os
import shutil
import subprocess

from avhub.workers.pool import WorkerPool
from avhub.workers.process import ProcessWorker
from avhub.workers.sizing import get_model_worker_count, get_thread_limit_environment, get_workers_per_gpu


def start_workers(ray: str | None = None) -> WorkerPool:
    """Return a pool for media and shard jobs, with one single-threaded worker per core. Workers start on first use."""
    if ray:
        from avhub.workers.ray_worker import create_ray_workers

        return WorkerPool(create_ray_workers(ray))
    return WorkerPool([ProcessWorker(get_thread_limit_environment(1)) for _ in range(_count_cores())])


def start_model_workers(ray: str | None = None, share_gpus: bool = False) -> WorkerPool:
    """Return a pool for local models, with one worker per GPU, or per `CORES_PER_MODEL_WORKER` cores.

    Args:
        share_gpus: Whether the models are small enough for several workers on each GPU of this machine.
    """
    if ray:
        from avhub.workers.ray_worker import create_ray_model_workers

        workers = create_ray_model_workers(ray)
        return WorkerPool(workers, uses_gpus=any(worker.uses_gpu for worker in workers))
    core_count, gpu_ids = _count_cores(), _list_gpu_ids()
    if gpu_ids and share_gpus:
        # CUDA and nvidia-smi can number the GPUs differently, so the fullest one sets the limit.
        free_sizes = [int(value) if value.isdigit() else 0 for value in _query_gpus("memory.free")]
        gpu_ids *= get_workers_per_gpu(core_count // len(gpu_ids), min(free_sizes, default=0))
    devices = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpu_ids] or [{}] * get_model_worker_count(core_count)
    thread_limits = get_thread_limit_environment(max(1, core_count // len(devices)))
    return WorkerPool([ProcessWorker(thread_limits | device) for device in devices], uses_gpus=bool(gpu_ids))


def _count_cores() -> int:
    return os.process_cpu_count() or 1


def _list_gpu_ids() -> list[str]:
    # Importing torch would cost the driver seconds and hundreds of megabytes.
    if (visible_devices := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in visible_devices.split(",") if gpu.strip() not in ("", "-1")]
    return _query_gpus("uuid")


def _query_gpus(field: str) -> list[str]:
    """Return `field` for each NVIDIA GPU of the machine."""
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    result = subprocess.run(command, capture_output=True, text=True)
    return result.stdout.split() if result.returncode == 0 else []
