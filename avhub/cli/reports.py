"""The summary lines of `add`, `annotate` and `build`."""

from collections.abc import Sequence
from pathlib import Path

import avhub
from avhub.cli.console import format_count, print_message
from avhub.cli.yield_report import describe_yield

_MAX_PRINTED_LINES = 20


def print_add_result(result: avhub.AddResult, project: Path) -> None:
    _print_problems(result, project)
    if result.new or result.known:
        counts = {"already there": result.known, "rejected": len(result.rejected), "failed": len(result.failures)}
        print_message(f"Added {format_count(result.new, 'video')}{_format_counts(counts)}.")


def print_annotate_result(result: avhub.AnnotateResult, project: Path) -> None:
    _print_problems(result, project)
    if result.annotated or result.misaligned:
        counts = {
            "misaligned copies made": result.misaligned,
            "rejected": len(result.rejected),
            "failed": len(result.failures),
        }
        print_message(f"Annotated {format_count(result.annotated, 'video')}{_format_counts(counts)}.")
        for line in describe_yield(result.question_yield):
            print_message(line)
    if result.rewritten:
        print_message(f"Rewrote what corrections had withheld in {format_count(result.rewritten, 'video')}.")
    if result.dollars:
        print_message(f"This run cost ${result.dollars:,.2f}. `avhub status` shows the project's total.")
    if result.stopped:
        print_message(f"stopped: {result.stopped}", "red")


def print_failure_log_path(project: Path) -> None:
    from avhub.failures import FAILURE_LOG_NAME
    from avhub.project.project import STATE_NAME

    if (path := project / STATE_NAME / FAILURE_LOG_NAME).exists():
        print_message(f"failed: tracebacks are in {path}", "red")


def _print_problems(result: avhub.AddResult | avhub.AnnotateResult, project: Path) -> None:
    _print_labelled_lines("note", result.notes, "yellow")
    _print_labelled_lines("rejected", result.rejected, "yellow")
    _print_labelled_lines("failed", result.failures, "red")
    if result.failures:
        print_failure_log_path(project)


def _print_labelled_lines(label: str, lines: Sequence[str], color: str) -> None:
    for line in lines[:_MAX_PRINTED_LINES]:
        print_message(f"{label}: {line}", color)
    if len(lines) > _MAX_PRINTED_LINES:
        print_message(f"{label}: {len(lines) - _MAX_PRINTED_LINES:,} more, which `avhub list` shows.", color)


def _format_counts(counts: dict[str, int]) -> str:
    parts = [f"{count:,} {label}" for label, count in counts.items() if count]
    return f" ({', '.join(parts)})" if parts else ""
