"""Divides the cores and GPUs of a machine or a cluster node among workers."""

CORES_PER_MODEL_WORKER = 8
"""Small models gain little from more threads than this, and each further worker costs a copy of their weights."""
_CORES_PER_GPU_WORKER = 4
_MEBIBYTES_PER_GPU_WORKER = 10 << 10
_MAX_WORKERS_PER_GPU = 4
_VIDEOS_PER_CPU_WORKER, _VIDEOS_PER_GPU_WORKER = 4, 24


def get_workers_per_gpu(cores_per_gpu: int, free_mebibytes: int) -> int:
    """Return how many copies of the `local` preset share a GPU.

    A single worker leaves the GPU idle while it decodes media, extracts features and launches kernels.
    """
    limits = (cores_per_gpu // _CORES_PER_GPU_WORKER, free_mebibytes // _MEBIBYTES_PER_GPU_WORKER, _MAX_WORKERS_PER_GPU)
    return max(1, min(limits))


def get_local_video_concurrency(worker_count: int, uses_gpus: bool) -> int:
    """Return the number of videos in progress that fills the batches of `worker_count` model workers."""
    return worker_count * (_VIDEOS_PER_GPU_WORKER if uses_gpus else _VIDEOS_PER_CPU_WORKER)


def get_model_worker_count(cores: int) -> int:
    return max(1, cores // CORES_PER_MODEL_WORKER)


def get_thread_limit_environment(count: int) -> dict[str, str]:
    return dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(count))
