from pathlib import Path
from typing import Annotated, Any

import typer

import avhub
from avdc_media.types import FrameSelection
from avhub.cli.console import print_message, show_progress
from avhub.cli.options import CURRENT_DIRECTORY, ProjectOption
from avhub.cli.subset_options import MaxQuestionsOption, TaskOption, VerifiedOption

app = typer.Typer()


def _create_preset_option(text: str, **options: Any) -> Any:
    return typer.Option(description=text, show_default="the preset's", **options)


@app.command()
def train(
    datasets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="DATASET[=WEIGHT]",
            description="Directories or org/name@v1.0.0.",
            show_default="the project's dataset",
        ),
    ] = None,
    project: ProjectOption = CURRENT_DIRECTORY,
    stage: Annotated[
        int | None, typer.Option(description="1: the encoders, on captions. 2: everything, on QA.")
    ] = None,
    preset: Annotated[str, typer.Option(description="avdc, or omnivideo, which has only stage 2.")] = "avdc",
    model: Annotated[
        str | None,
        typer.Option(
            description="A Hub name or directory.", show_default="the project's stage 1, or Qwen/Qwen2.5-Omni-7B"
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", description="The run directory.", show_default="runs/PRESET-stageN")
    ] = None,
    lora: Annotated[int | None, typer.Option(metavar="RANK", description="Train LoRA adapters of this rank.")] = None,
    epochs: Annotated[float | None, _create_preset_option("Passes over the data.")] = None,
    steps: Annotated[int | None, typer.Option(description="Train this many steps, instead of --epochs.")] = None,
    learning_rate: Annotated[float | None, _create_preset_option("The peak learning rate.")] = None,
    warmup: Annotated[float | None, _create_preset_option("Steps, or below 1 a fraction of the run.")] = None,
    batch_size: Annotated[int | None, _create_preset_option("Samples a step, over all devices.")] = None,
    think_share: Annotated[
        float | None, _create_preset_option("The fraction of answers that include reasoning.")
    ] = None,
    fps: Annotated[float | None, _create_preset_option("Frames a second.")] = None,
    max_frames: Annotated[int | None, _create_preset_option("The maximum frames per video.")] = None,
    frame_selection: Annotated[
        FrameSelection, typer.Option(description="Each interval's frame: at its midpoint, or the cheapest to decode.")
    ] = "midpoint",
    max_pixels: Annotated[int | None, _create_preset_option("The maximum pixels per frame.")] = None,
    max_seconds: Annotated[float | None, _create_preset_option("Exclude longer videos.")] = None,
    task: TaskOption = None,
    verified: VerifiedOption = False,
    max_questions: MaxQuestionsOption = None,
    seed: Annotated[int, typer.Option(description="The seed of the subset, the shuffle, the prompts and dropout.")] = 0,
    device_batch_size: Annotated[int, typer.Option(ge=1, description="Samples that one device takes at once.")] = 1,
    workers: Annotated[int, typer.Option(ge=0, description="Decoding processes for each device.")] = 2,
    save_steps: Annotated[int, typer.Option(ge=1, description="Steps between checkpoints.")] = 200,
    keep_checkpoints: Annotated[int, typer.Option(ge=2, description="How many of the latest to keep.")] = 2,
    skip_corrupt: Annotated[
        bool, typer.Option("--skip-corrupt", description="Log corrupt samples and continue.")
    ] = False,
    cache_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", description="Keep up to 100 GB of Hub reads here.")
    ] = None,
) -> None:
    """Fine-tune the Thinker of Qwen2.5-Omni or Qwen3-Omni. Run it again to continue from the last checkpoint."""
    from avdc_schema.errors import UsageError

    if stage is None and preset == "avdc":
        raise UsageError("Give --stage 1 (the encoders, on captions) or --stage 2 (everything, on questions).")
    with show_progress() as progress:
        avhub.train(
            _parse_dataset_weights(datasets or []),
            project,
            stage=2 if stage is None else stage,
            preset=preset,
            model=model,
            out=out,
            lora_rank=lora,
            epochs=epochs,
            steps=steps,
            learning_rate=learning_rate,
            warmup=warmup,
            batch_size=batch_size,
            think_share=think_share,
            fps=fps,
            max_frames=max_frames,
            frame_selection=frame_selection,
            max_pixels=max_pixels,
            max_seconds=max_seconds,
            task=task or (),
            verified=verified,
            max_questions=max_questions,
            seed=seed,
            device_batch_size=device_batch_size,
            workers=workers,
            save_steps=save_steps,
            keep_checkpoints=keep_checkpoints,
            skip_corrupt=skip_corrupt,
            cache_dir=cache_dir,
            progress=progress,
            say=print_message,
        )


def _parse_dataset_weights(datasets: list[str]) -> list[str] | dict[str, float]:
    from avdc_schema.errors import UsageError

    if all("=" not in dataset or Path(dataset).exists() for dataset in datasets):
        return datasets
    weights: dict[str, float] = {}
    for dataset in datasets:
        name, _, weight = dataset.rpartition("=")
        try:
            weights[name] = weights.get(name, 0) + float(weight if name else "")
        except ValueError:
            raise UsageError(f"{dataset}: give every dataset a weight, as in org/name=0.7, or none.") from None
    return weights
