"""Renders a dataset's card and charts. They contain no date, so the output is deterministic."""

import hashlib
import html
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import jinja2

from avdc_schema.base import Model
from avdc_schema.columns import get_columns
from avdc_schema.manifest import CARD_PATH, DatasetFile, Manifest
from cards.charts import Bars, compute_chart_height, render_bar_chart, render_column_chart
from cards.fields import iter_field_rows
from cards.markdown import escape_markdown, to_single_line
from cards.metadata import build_card_metadata, join_card
from cards.notes import NOTES_STEM, Notes
from cards.statistics import MAX_CREDITS, SECONDS_BINS, Statistics

_CHART_ROWS = 10
_CHANGES_SECTION = re.compile(r"^## Changes since (.+)\n\n((?:- .*\n)*)", re.MULTILINE)
_TASK_PATTERN = re.compile(r"[\w -]{1,100}", re.ASCII)
"""Task names that can be shown in a code block without escaping."""
_URL_PATTERN = re.compile(r"https?://[\w.~:/?#@!&+,;=%-]+", re.ASCII)


@dataclass(frozen=True)
class Changes:
    since: str | None
    """The last published version."""
    lines: Sequence[str]


@dataclass(frozen=True)
class RecipeFacts:
    settings_path: str
    strategy: str
    """How questions were written: `clues`, `direct` or `compose`."""
    prompt_paths: Mapping[str, str]
    """The path of each overridden prompt, by name."""
    other_video_count: int
    """The number of videos with other settings or imported annotations."""


@dataclass(frozen=True)
class CardFacts:
    manifest: Manifest
    """The manifest of the data files."""
    statistics: Statistics
    configs: Mapping[str, type[Model]]
    """The row model of each supported config, `default` first."""
    exclusion_counts: Mapping[str, int] = field(default_factory=dict)
    """The count of excluded inputs by reason."""
    notes: Notes = field(default_factory=Notes)
    changes: Changes | None = None
    has_large_videos: bool = False
    """Declares `mp4` as plain bytes, because the `Video` feature would overflow."""
    collection: Mapping[str, object] | None = None
    """The `keywords`, `examined`, `funnel` and `categories` of `avhub collect`."""
    question_counts: Mapping[str, Any] = field(default_factory=dict)
    """`planned`, `declined`, and the count of videos without questions by reason as `empty_reasons`."""
    recipe: RecipeFacts | None = None
    preview: DatasetFile | None = None


def render_card(facts: CardFacts) -> dict[str, bytes]:
    """Return the contents of the card, its charts and its notes by dataset path."""
    manifest = facts.manifest
    charts = {
        build_hashed_path(f"charts/{name}", svg, "svg"): (name, svg) for name, svg in _render_charts(facts.statistics)
    }
    listed_manifest = manifest.replace(files=[*manifest.files, facts.preview]) if facts.preview else manifest
    metadata = facts.notes.override_metadata(
        build_card_metadata(listed_manifest, facts.statistics, facts.configs, facts.has_large_videos)
    )
    revision = f', revision="v{manifest.version}"' if manifest.repo and manifest.version else ""
    body = _load_template().render(
        vars(facts),
        title=metadata["pretty_name"],
        totals=facts.statistics.totals,
        counts={config: sum(splits.values()) for config, splits in manifest.rows.items()},
        charts={path: name for path, (name, _) in charts.items()},
        fields=list(iter_field_rows(facts.configs["default"])),
        target=_TrustedMarkdown(json.dumps(manifest.repo or "dataset")),
        revision=_TrustedMarkdown(revision),
        fetch_target=_TrustedMarkdown(
            json.dumps(f"{manifest.repo}@v{manifest.version}" if revision else manifest.repo or "dataset")
        ),
        columns={config: [column.name for column in get_columns(config)] for config in manifest.rows},
        first_task=_TrustedMarkdown(
            json.dumps(min(filter(_TASK_PATTERN.fullmatch, facts.statistics.tasks), default=""))
        ),
        max_credits=MAX_CREDITS,
    )
    files = {path: svg for path, (_, svg) in charts.items()} | {CARD_PATH: join_card(metadata, body)}
    return {path: text.encode() for path, text in (files | render_notes(facts.notes)).items()}


def render_notes(notes: Notes) -> dict[str, str]:
    """Return the published copy of `notes` by path, or {} if `notes` is empty."""
    return {build_hashed_path(NOTES_STEM, text, "md"): text} if (text := notes.to_text()) else {}


def parse_changes(card: str) -> Changes | None:
    """Return the changes section of a card that `render_card` wrote."""
    # The author's notes precede the limitations and may contain the same headings.
    if not (match := _CHANGES_SECTION.search(card.rpartition("\n## Limitations\n")[2])):
        return None
    return Changes(match[1], [html.unescape(line.removeprefix("- ")) for line in match[2].splitlines()])


def build_hashed_path(stem: str, content: str, suffix: str) -> str:
    return f"{stem}-{hashlib.sha256(content.encode()).hexdigest()[:16]}.{suffix}"


def _render_charts(statistics: Statistics) -> Iterator[tuple[str, str]]:
    tasks = [(task.replace("_", " "), count) for task, count in _sort_by_count(statistics.tasks)[: 2 * _CHART_ROWS]]
    height = compute_chart_height(max(len(tasks), _CHART_ROWS))
    yield (
        "duration",
        render_column_chart("Videos by duration", _build_histogram_bars(statistics.durations), height=height),
    )
    if statistics.sounds:
        yield (
            "sounds",
            render_bar_chart("Most frequent sounds", _sort_by_count(statistics.sounds)[:_CHART_ROWS], height=height),
        )
    if tasks:
        yield "tasks", render_bar_chart("Questions by task", tasks, height=height)
    if statistics.evidence_spans:
        spans = _build_histogram_bars(statistics.evidence_spans)
        yield "evidence", render_column_chart("Questions by the span of their evidence", spans, height=height)


def _build_histogram_bars(bins: Counter[int]) -> Bars:
    bounds = pairwise((0, *SECONDS_BINS))
    labels = [f"{low}–{high} s" if low < 60 else f"{low // 60}–{high // 60} min" for low, high in bounds]
    labels.append(f"≥{SECONDS_BINS[-1] // 60} min")
    return [(label, bins[index]) for index, label in enumerate(labels)]


def _sort_by_count(counts: Mapping[str, int]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))


class _TrustedMarkdown(str):
    """Trusted Markdown from avhub or the author. The template escapes every other value."""


def _format_value(value: object) -> str:
    if isinstance(value, _TrustedMarkdown):
        return value
    return f"{value:,}" if isinstance(value, int) else escape_markdown(str(value))


def _format_link(url: str) -> str:
    return _TrustedMarkdown(f"<{url}>") if _URL_PATTERN.fullmatch(url) else to_single_line(url, 200)


def _format_size(size: int) -> str:
    unit, scale = next((pair for pair in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)) if size >= pair[1]), ("kB", 1e3))
    return f"{size / scale:,.1f} {unit}"


def _format_duration(milliseconds: int) -> str:
    seconds = milliseconds / 1000
    unit, scale = next((pair for pair in (("hours", 3600), ("minutes", 60)) if seconds >= pair[1]), ("seconds", 1))
    return f"{seconds / scale:,.1f} {unit}"


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        finalize=_format_value,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "verbatim": _TrustedMarkdown,
        "link": _format_link,
        "citable": lambda text: _TrustedMarkdown(re.sub(r"[^\w ./:-]", "", str(text))),
        "size": _format_size,
        "length_of_time": _format_duration,
        "ranked": _sort_by_count,
        "shorten": to_single_line,
        "counted": lambda number, noun: f"{number:,} {noun}{'' if number == 1 else 's'}",
        "tenths": "{:,.1f}".format,
        "percent": "{:.0%}".format,
    }
    return environment.get_template("card.md.j2")
