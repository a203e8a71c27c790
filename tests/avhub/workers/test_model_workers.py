import os

import pytest

from avhub.workers import factory
from generation.context import uses_only_preset_models
from generation.settings import GenerationSettings


@pytest.fixture
def install_gpus(tmp_path, monkeypatch):
    """Return a function that puts a fake `nvidia-smi` on the path, with one GPU for each of `free_sizes`."""

    def write_program(core_count, *free_sizes):
        program = tmp_path / "nvidia-smi"
        uuids = " ".join(f"GPU-{index}" for index in range(len(free_sizes)))
        values = f"*uuid) printf '%s\\n' {uuids};; *) printf '%s\\n' {' '.join(map(str, free_sizes))};;"
        program.write_text(f'#!/bin/sh\ncase "$1" in {values} esac\n')
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(os, "process_cpu_count", lambda: core_count)

    return write_program


@pytest.mark.parametrize(
    ("core_count", "free_sizes", "share_gpus", "expected_size"),
    [
        (16, [81_000], True, 4),
        (16, [81_000], False, 1),
        (16, [81_000, 81_000], True, 4),
        (64, [23_000], True, 2),
        (2, [6_000], True, 1),
        (16, ["'[N/A]'"], True, 1),
    ],
)
def test_workers_per_gpu_follow_its_memory_and_the_cores(
    install_gpus, core_count, free_sizes, share_gpus, expected_size
):
    install_gpus(core_count, *free_sizes)
    with factory.start_model_workers(share_gpus=share_gpus) as pool:
        assert (pool.size, pool.uses_gpus) == (expected_size, True)


def test_hidden_gpus_are_not_used(install_gpus, monkeypatch):
    install_gpus(16, 81_000)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with factory.start_model_workers(share_gpus=True) as pool:
        assert (pool.size, pool.uses_gpus) == (2, False)


@pytest.mark.parametrize(
    ("models", "expected"),
    [
        ({}, True),
        ({"linker": "none"}, True),
        ({"writer": "hf:org/large"}, False),
        ({"viewer": "frames:org/large"}, False),
    ],
)
def test_only_the_models_of_the_preset_share_a_gpu(models, expected):
    assert uses_only_preset_models(GenerationSettings.model_validate({"models": models})) == expected
