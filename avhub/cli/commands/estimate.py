from typing import Annotated

import typer

import avhub
from avhub.cli import options
from avhub.cli.console import format_count, print_json, print_report, print_table

app = typer.Typer()

TrialModelsOption = Annotated[
    str | None, typer.Option("--models", metavar="local|gemini|openai", description="Try this preset. Not remembered.")
]


@app.command()
def estimate(
    project: options.ProjectOption = options.CURRENT_DIRECTORY,
    models: TrialModelsOption = None,
    limit: Annotated[int | None, typer.Option(metavar="N", ge=1, description="Only the next N videos.")] = None,
    video: options.VideoOption = None,
    sample: options.SampleOption = None,
    seed: options.SampleSeedOption = 0,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", description="Include what failed before.")] = False,
    redo: Annotated[
        bool,
        typer.Option("--redo", description="Count outdated videos, not new ones. Cached calls are free."),
    ] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Predict the calls, tokens and dollars of `annotate`, without spending any."""
    result = avhub.estimate(
        project,
        models=models,
        limit=limit,
        videos=video or (),
        sample=sample,
        seed=seed,
        retry_failed=retry_failed,
        redo=redo,
    )
    if as_json:
        return print_json(result)
    if not result.videos and redo:
        return print_report("No video is outdated. Omit --redo to estimate new videos.")
    if not result.videos:
        return print_report("No video is waiting. `avhub add` adds some, and --redo estimates outdated ones.")
    if result.stages:
        rows = [(row.stage, row.model, row) for row in result.stages] + [("total", "", result)]
        has_conditional_cost = result.conditional_dollars > 0
        print_table(
            ["stage", "model", "calls", "input tokens", "output tokens", "dollars"]
            + ["conditional"] * has_conditional_cost,
            [
                [
                    stage,
                    model,
                    f"{row.calls:,}",
                    f"{row.input_tokens:,}",
                    f"{row.output_tokens:,}",
                    f"{row.dollars:,.2f}",
                    *[f"{row.conditional_dollars:,.2f}"] * has_conditional_cost,
                ]
                for stage, model, row in rows
            ],
        )
        print_report("")
    video_summary = f"{format_count(result.videos, 'video')} ({result.seconds / 60:,.1f} minutes)"
    if result.max_cost is None:
        return print_report(f"{video_summary}: no cost, since no model in use is paid for.")
    if not result.high:
        return print_report(f"{video_summary}: $0.00, since no paid call is needed beyond the cached responses.")
    basis = "" if result.conditional_dollars else " A pilot narrows this: `avhub annotate --sample 10`."
    if result.pilot_videos:
        basis = f" Fitted to {format_count(result.pilot_videos, 'finished video')}."
    return print_report(
        f"{video_summary}: {result.format_cost()}.{basis}\n"
        f"With ${result.spent:,.2f} spent so far, --max-cost {result.max_cost:.2f} should cover the run."
    )
