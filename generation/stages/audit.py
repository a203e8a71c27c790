"""The `audit` stage: checks captions for leaks between modalities and for claims that the timeline does not support.

A finding must quote the offending phrase, which is validated. The writer receives only the caption and that phrase,
so the auditor, which has both modalities, cannot leak information to it.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, get_args

from avdc_schema import Captions, Segment, Timeline
from avdc_schema.errors import ModelError
from generation.chat.types import ChatModel, InvalidResponseError, Request
from generation.context import StageContext
from generation.stages.shared.responses import (
    NonEmptyLine,
    ResponseModel,
    check_id_permutation,
    check_ids,
    requests_field,
)
from generation.timeline.rendering import render_timeline, to_single_line, wrap_untrusted

CaptionKind = Literal["audio", "visual", "joint"]

_MAX_REVISIONS = 2
_SENTENCE_BOUNDARY_PATTERN = re.compile(r'[.!?]["”]? (?=[A-Z])')


class AuditFinding(ResponseModel):
    caption: str
    words: NonEmptyLine
    fault: Literal["only_seen", "only_heard", "unsupported"]


class AuditResponse(ResponseModel, title="Audit"):
    findings: Sequence[AuditFinding]


class LeakFinding(AuditFinding):
    fault: Literal["only_seen", "only_heard"]


# The response without a script, against which a claim could be "unsupported".
class LeakAuditResponse(AuditResponse, title="Audit"):
    findings: Sequence[LeakFinding]


class RevisedCaption(ResponseModel):
    id: str
    caption: NonEmptyLine


class RevisionResponse(ResponseModel, title="Revision"):
    captions: list[RevisedCaption]


async def audit_segments(
    context: StageContext, writer: ChatModel, timeline: Timeline, segments: list[Segment], measurements: str
) -> list[Segment]:
    kinds = get_args(CaptionKind) if timeline.has_audio else ("visual",)
    texts = {
        f"{segment.id}.{kind}": text
        for segment in segments
        for kind in kinds
        if (text := getattr(segment.captions, kind))
    }
    # The visual captions are part of `evidence`, so they are not sent twice.
    evidence = render_timeline(timeline, "full", [segment.id for segment in segments]) + measurements
    texts = await _audit_captions(
        context, writer, texts, evidence, {caption_id for caption_id in texts if caption_id.endswith(".visual")}
    )
    revised_captions = [Captions(**{kind: texts.get(f"{segment.id}.{kind}") for kind in kinds}) for segment in segments]
    return [
        segment.replace(captions=captions if timeline.has_audio else captions.replace(joint=captions.visual))
        for segment, captions in zip(segments, revised_captions, strict=True)
    ]


async def audit_video_captions(context: StageContext, writer: ChatModel, captions: Captions) -> Captions:
    """Audit the video-level `captions` for leaks only, because the evidence of a full video may be too long to send."""
    texts = {f"whole.{kind}": text for kind in ("audio", "visual") if (text := getattr(captions, kind))}
    texts = await _audit_captions(context, writer, texts, "", set())
    return captions.replace(**{caption_id.removeprefix("whole."): text for caption_id, text in texts.items()})


async def _audit_captions(
    context: StageContext, writer: ChatModel, texts: dict[str, str], evidence: str, ids_in_evidence: set[str]
) -> dict[str, str]:
    auditor = context.models.verifier or writer
    pending_texts = texts
    for revision_count in range(_MAX_REVISIONS + 1):
        findings = (
            (
                await auditor.generate_response(_build_audit_request(context, pending_texts, evidence, ids_in_evidence))
            ).findings
            if pending_texts
            else []
        )
        if not findings:
            break
        if revision_count == _MAX_REVISIONS:
            return texts | {
                item.caption: _remove_flagged_sentences(item.caption, texts[item.caption], findings)
                for item in findings
            }
        revision = await writer.generate_response(_build_revision_request(context, pending_texts, findings))
        pending_texts, ids_in_evidence = {item.id: item.caption for item in revision.captions}, set()
        texts = texts | pending_texts
    return texts


def _remove_flagged_sentences(caption_id: str, text: str, findings: Sequence[AuditFinding]) -> str:
    """Return `text` without the flagged sentences.

    This fallback avoids failing a video whose calls are already billed.
    """
    text = to_single_line(text)
    for phrase in (finding.words for finding in findings if finding.caption == caption_id):
        while match := re.search(re.escape(phrase), text, re.IGNORECASE):
            starts = [0, *(boundary.end() for boundary in _SENTENCE_BOUNDARY_PATTERN.finditer(text)), len(text)]
            first_index, last_index = bisect_right(starts, match.start()) - 1, bisect_left(starts, match.end())
            text = (text[: starts[first_index]] + text[starts[last_index] :]).strip()
        if not text:
            raise ModelError(
                f"Caption {caption_id} failed the audit after {_MAX_REVISIONS} revisions, and removing the sentences "
                f"that contain {phrase!r} leaves it empty. Set models.writer to another model."
            )
    return text


def _build_audit_request(
    context: StageContext, texts: Mapping[str, str], evidence: str, ids_in_evidence: set[str]
) -> Request[AuditResponse]:
    caption_list = "\n".join(
        f"[{caption_id}] {to_single_line(text)}"
        for caption_id, text in texts.items()
        if caption_id not in ids_in_evidence
    )
    task = context.render_prompt(
        "audit",
        captions=caption_list and wrap_untrusted(caption_list),
        has_script=bool(evidence),
        visual_in_script=bool(ids_in_evidence),
    )
    return Request(
        stage="audit",
        video_id=context.video.id,
        context=evidence,
        task=task,
        response_type=AuditResponse if evidence or requests_field(task, "unsupported") else LeakAuditResponse,
        check=partial(_check_findings, texts),
        max_output_tokens=500 + 100 * len(texts),
    )


def _check_findings(texts: Mapping[str, str], response: AuditResponse) -> None:
    check_ids([finding.caption for finding in response.findings], list(texts))
    for finding in response.findings:
        if finding.words.casefold() not in to_single_line(texts[finding.caption]).casefold():
            raise InvalidResponseError(f"{finding.caption} does not contain {finding.words!r}. Copy the words exactly.")


def _build_revision_request(
    context: StageContext, texts: Mapping[str, str], findings: Sequence[AuditFinding]
) -> Request[RevisionResponse]:
    findings_by_id = {caption_id: [item for item in findings if item.caption == caption_id] for caption_id in texts}
    captions = [
        (caption_id, to_single_line(texts[caption_id]), caption_findings)
        for caption_id, caption_findings in findings_by_id.items()
        if caption_findings
    ]
    return Request(
        stage="audit",
        video_id=context.video.id,
        task=context.render_prompt("revise", captions=captions),
        response_type=RevisionResponse,
        check=lambda response: check_id_permutation(
            [item.id for item in response.captions], [caption_id for caption_id, _, _ in captions]
        ),
        max_output_tokens=300 + sum(100 + len(text) // 2 for _, text, _ in captions),
    )
