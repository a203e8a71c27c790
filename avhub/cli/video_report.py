"""Formats the report of `avhub show`."""

from collections.abc import Iterable, Iterator
from textwrap import indent

from avdc_schema import Annotation, Captions, Question, Shot, SoundEvent, TimedItem, Utterance
from avhub.api.show import VideoReport
from avhub.cli.yield_report import describe_yield
from avhub.state.call_log import ModelCall
from generation.questions.answer_parser import label_options
from generation.timeline.shots import filter_untimed_events


def format_video_report(report: VideoReport) -> str:
    state = f"{report.state}: {report.reason}" if report.reason else report.state
    header = _join_parts(f"{report.duration:.1f} s", report.split, f"${report.dollars:,.4f} spent", state)
    sections: dict[str, Iterable[str]] = {}
    if annotation := report.annotation:
        sections |= {
            "Quality": (f"{name}: {value}" for name, value in annotation.quality if value not in (None, [])),
            "Entities": (
                f"{entity.id}  {_join_parts(entity.name, entity.kind, entity.description)}"
                for entity in annotation.entities
            ),
            "Timeline": _format_timeline(annotation),
            "Segments": _format_segments(annotation),
            "Captions": _format_captions(annotation.captions),
            "Summary": filter(None, [annotation.summary]),
            "Questions": map(_format_question, annotation.questions),
        }
    sections |= {
        "Dropped questions": map(_format_question, report.dropped),
        "Excluded by review": (f"{item_id}: {status}" for item_id, status in report.excluded.items()),
        "Yield": describe_yield(report.question_yield) if report.question_yield else (),
    }
    sections["Discarded sounds"] = (
        f"{sound.start:6.1f} to {sound.end:6.1f}  "
        + _join_parts(sound.label, sound.listener, sound.confidence and f"{sound.confidence:.2f}", sound.reason)
        for sound in report.discarded_sounds or ()
    )
    if report.calls is not None:
        sections["Calls"] = list(map(_format_call, report.calls)) or ["No chat model was called."]
    bodies = {title: indent("\n".join(lines), "  ") for title, lines in sections.items()}
    return "\n\n".join(
        [f"{report.name} ({report.id}): {header}", *(f"{title}\n{body}" for title, body in bodies.items() if body)]
    )


def _join_parts(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)


def _format_span(item: TimedItem) -> str:
    return f"{item.start:6.1f} to {item.end:6.1f}  {item.id}"


def _format_timeline(annotation: Annotation) -> Iterator[str]:
    names = {entity.id: entity.name for entity in annotation.entities}
    items: list[Shot | Utterance | SoundEvent] = [*annotation.shots, *annotation.speech, *annotation.sounds]
    for item in sorted(items, key=lambda item: item.start):
        if isinstance(item, Shot):
            yield f"{_format_span(item)}  {item.text}"
            continue
        location = {True: "on screen", False: "off screen", None: None}[item.on_screen]
        confidence = item.confidence is not None and f"confidence {item.confidence:.2f}"
        if isinstance(item, Utterance):
            text = _join_parts(f'"{item.text}"', names.get(item.speaker or ""), item.voice, location, confidence)
        else:
            text = _join_parts(
                item.label,
                item.heard_as != item.label and f"heard as {item.heard_as}",
                item.source in names and f"from {names[item.source or '']}",
                location,
                confidence,
            )
        yield f"{_format_span(item)}  {text}"


def _format_segments(annotation: Annotation) -> Iterator[str]:
    shots_by_segment = annotation.group_shots_by_segment()
    for segment in annotation.segments:
        yield _format_span(segment)
        events = filter_untimed_events(segment, shots_by_segment.get(segment.id, ()))
        lines = [*(f"event: {event}" for event in events), *_format_captions(segment.captions)]
        yield from (indent(line, "    ") for line in lines)


def _format_captions(captions: Captions) -> list[str]:
    return [f"{name}: {text}" for name, text in captions if text]


def _format_question(question: Question) -> str:
    lines = [
        question.question,
        *label_options(question.options),
        f"answer: {question.answer}",
        *([f"evidence: {', '.join(question.evidence)}"] if question.evidence else []),
        *(f"check {check.name}: {_join_parts(check.outcome, check.detail)}" for check in question.checks),
        *([f"{question.review.verdict} by {question.review.reviewer}"] if question.review else []),
    ]
    return f"{question.id}  {_join_parts(question.task, question.subtask)}\n" + indent("\n".join(lines), "  ")


def _format_call(call: ModelCall) -> str:
    header = _join_parts(
        call.stage or "unknown stage",
        call.model,
        call.outcome,
        call.input_tokens is not None and f"{call.input_tokens:,} tokens in, {call.output_tokens:,} out",
        call.dollars is not None and f"${call.dollars:,.4f}{' reserved' * (call.input_tokens is None)}",
        call.seconds is not None and f"{call.seconds:.1f} s",
        call.finished_at,
    )
    lines = [f"== {header}"]
    if media := call.media:
        modalities = _join_parts(media.picture and "picture", media.sound and "sound")
        lines.append(f"media: {modalities}, {media.start:g} to {media.end:g} s")
    texts = {"prompt": call.prompt, "repair": call.repair, "response": call.response, "error": call.error}
    return "\n".join([*lines, *(f"{name}:\n{indent(text, '  ')}" for name, text in texts.items() if text)])
