"""Runs one training stage, from opening the streams to saving the final model."""

import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from transformers import TrainingArguments, set_seed

from avdc_schema.errors import UsageError
from avdc_schema.manifest import VideoRow
from avdc_schema.support.progress import Progress
from avhub.streaming.api import NoSamplesError, stream
from avhub.streaming.dataset import Stream
from avhub.streaming.subset import QuestionSubset
from avhub.training.collator import Collator
from avhub.training.mixture import Mixture
from avhub.training.model import load_thinker
from avhub.training.presets import Recipe
from avhub.training.run_directory import RunDirectory
from avhub.training.trainer import StreamTrainer

logger = logging.getLogger(__name__)


def open_training_stream(
    dataset: str | Path,
    recipe: Recipe,
    skip_corrupt: bool,
    cache_dir: str | Path | None,
    print_message: Callable[[str], None],
    subset: QuestionSubset | None = None,
) -> Stream:
    """Return a stream of the train videos of `dataset` that have targets for `recipe` and are within its duration."""
    is_qa = recipe.learns == "qa"
    too_long_ids: list[str] = []

    def is_trainable_video(row: VideoRow) -> bool:
        if not (row.questions if is_qa else row.captions):
            return False
        if row.duration > recipe.max_seconds:
            too_long_ids.append(row.id)
        return row.duration <= recipe.max_seconds

    try:
        samples = stream(
            dataset,
            view="qa" if is_qa else "videos",
            frames=recipe.max_frames,
            fps=recipe.get_frame_rate,
            frame_selection=recipe.frame_selection,
            max_side=None,
            max_pixels=recipe.max_pixels,
            seed=recipe.seed,
            where=is_trainable_video,
            task=sorted(subset.tasks) if subset else (),
            verified=bool(subset and subset.verified),
            max_questions=subset.max_questions if subset else None,
            remainder="repeat",
            on_error="skip" if skip_corrupt else "raise",
            cache_dir=cache_dir,
        )
    except NoSamplesError as error:
        targets = "questions" if is_qa else "captions"
        raise UsageError(
            f"{dataset} has no training video with {targets} of {recipe.max_seconds:g} s or less."
        ) from error
    note = f"; {len(too_long_ids):,} videos over {recipe.max_seconds:g} s are excluded" if too_long_ids else ""
    print_message(f"{dataset}: {samples.total:,} samples of {samples.video_count:,} videos{note}.")
    return samples


def run_training(
    model_name: str,
    recipe: Recipe,
    streams: Sequence[Stream],
    weights: Sequence[float],
    arguments: TrainingArguments,
    run_directory: RunDirectory,
    max_worker_count: int,
    progress: Progress,
    print_message: Callable[[str], None],
) -> Path:
    """Train from the last checkpoint in `run_directory`, if any, and return the path of the final model.

    If `weights` is empty, each stream is weighted by its sample count.
    """
    sample_counts = [samples.total for samples in streams]
    weights = weights or sample_counts
    arguments.max_steps = recipe.steps or math.ceil(recipe.epochs * sum(sample_counts) / recipe.batch_size)
    arguments.warmup_steps = recipe.get_warmup_steps(arguments.max_steps)
    # Each worker needs at least one sample of each stream.
    arguments.dataloader_num_workers = min(max_worker_count, *map(len, streams))
    settings = recipe.model_dump() | {
        "model": model_name,
        "data": [samples.state_dict()["data"] for samples in streams],
        "weights": weights,
        "devices": arguments.world_size,
        "device_batch_size": arguments.per_device_train_batch_size,
        "workers": arguments.dataloader_num_workers,
    }
    logger.debug("Training settings: %s", settings)
    run_directory.check_settings(settings)
    final_path = run_directory.final_model_path
    if final_path.exists():
        print_message(f"{run_directory.path} is already trained.")
        return final_path
    checkpoint = run_directory.find_last_checkpoint(arguments.world_size)
    resume_note = f", from {checkpoint}" if checkpoint else ""
    print_message(f"Training {model_name} for {arguments.max_steps:,} steps{resume_note}.")

    set_seed(recipe.seed)
    thinker, processor = load_thinker(model_name, recipe)
    arguments.distributed_state.wait_for_everyone()
    if arguments.process_index == 0:
        run_directory.save_settings(settings)
    trainer = StreamTrainer(
        progress,
        print_message,
        model=thinker,
        args=arguments,
        train_dataset=Mixture(streams, weights),
        data_collator=Collator(processor, recipe),
        processing_class=processor,
    )
    trainer.train_from_checkpoint(checkpoint)
    trainer.save_final_model(final_path)
    print_message(f"The model is in {final_path}. To evaluate it, run `avhub eval` with --model hf:{final_path}")
    return final_path
