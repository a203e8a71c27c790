"""Loads pretrained models onto the fastest available device."""

import ctypes
import logging
import platform
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from huggingface_hub.utils.tqdm import disable_progress_bars
from transformers.utils import logging as transformers_logging

from avdc_schema.errors import RunStoppedError
from generation.torch_runtime.cpu_kernels import optimize_for_cpu

logger = logging.getLogger(__name__)

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_HAS_GLIBC = platform.libc_ver()[0] == "glibc"


@cache
def _select_device_and_dtype() -> tuple[Any, Any]:
    """Return the device and dtype. Use bfloat16 only with hardware support, because emulation is slow."""
    if torch.cuda.is_available():
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.device("cuda"), torch.bfloat16 if has_bfloat16 else torch.float32
    if torch.backends.mps.is_available():
        return torch.device("mps"), torch.float32
    return torch.device("cpu"), torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def get_batch_size(cpu_batch_size: int) -> int:
    return cpu_batch_size if _select_device_and_dtype()[0].type == "cpu" else 4 * cpu_batch_size


def load_weights(model_class: Any, model_name: str) -> Any:
    device, dtype = _select_device_and_dtype()
    logger.debug("Loading %s on %s as %s", model_name, device, dtype)
    # With `use_kernels`, transformers would download code from the Hub on the model's first GPU call.
    model, loading_info = model_class.from_pretrained(
        model_name, dtype=dtype, use_kernels=False, output_loading_info=True
    )
    # Transformers initializes missing weights randomly and only logs a warning.
    if missing_keys := sorted(loading_info["missing_keys"]):
        raise ValueError(f"wrong architecture: the checkpoint has no weights for {missing_keys[0]}")
    return model.to(device).eval()


def load_for_inference(model_class: Any, model_name: str, int8_modules: Collection[str] = ()) -> Any:
    """Load `model_name`. In float32 on a CPU, linear layers whose path matches a regex in `int8_modules` use int8."""
    model = load_weights(model_class, model_name)
    if model.device.type == "cpu":
        optimize_for_cpu(model, int8_modules)
    release_free_memory()
    return model


def release_free_memory() -> None:
    """Return the heap's free pages to the system. Otherwise one model's fragments add to the next one's peak."""
    if _HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def report_load_errors(model_name: str, purpose: str) -> Iterator[None]:
    """Convert any loading exception to a one-line `RunStoppedError`, because it would recur for every video."""
    _configure_process()
    try:
        yield
    except Exception as error:
        error_message = (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")
        raise RunStoppedError(
            f'Cannot load "{model_name}" as {purpose}: {error_message}. Check the name under [models] in avhub.toml, '
            "and that the Hugging Face Hub can be reached if this is its first use."
        ) from error


@cache
def _configure_process() -> None:
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    disable_progress_bars()
    # cuDNN recompiles its attention kernel for each sequence length, which changes at every decoded token.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if _HAS_GLIBC:
        # By default glibc maps and unmaps every large tensor, and page faults take a quarter of the run time.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
