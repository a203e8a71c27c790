"""Three-way merge of a release's record into a video that the project has annotated already.

The differences between the merge base and the remote record become review decisions, so that they also
survive `annotate --redo`. A remote record that was regenerated replaces the annotation instead. Decisions that the
merge base does not include are local and unpublished, and take precedence in every conflict.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from avdc_schema import Annotation, Question, Record, Source
from avhub.corrections.apply import REWRITE_STAGE, build_reviewed_annotation
from avhub.corrections.decisions import CaptionCorrection, Decision, ItemRef, Rewrite, Verdict, compute_question_digest
from avhub.corrections.inference import infer_corrections, infer_verdicts, retarget_decisions
from avhub.corrections.questions import compute_rewrite_basis
from avhub.corrections.retention import remap_evidence, retain_reviewed_items
from avhub.ingest.merge_rule import SOURCE_FIELDS, merge_fields
from avhub.project.project import Project
from avhub.state.release_bases import MergeBase
from avhub.state.videos import ProjectVideo


@dataclass
class MergeResult:
    decision_ids: set[int]
    """The decisions that the remote record includes."""
    annotation_digest: str | None = None
    """The digest of the project's annotation, unless that was regenerated since the merge base."""
    decision_count: int = 0
    conflicts: list[str] = field(default_factory=list)


def to_annotation(record: Record) -> Annotation:
    return Annotation.model_validate({name: getattr(record, name) for name in Annotation.model_fields})


def merge_record(project: Project, record: Record, base: MergeBase | None, release_name: str) -> MergeResult:
    """Merge `record` into the project. If `base` is None, the uncorrected annotation is the merge base."""
    video, local = project.videos.get(record.id), project.annotations.get(record.id)
    assert video is not None
    assert local is not None
    remote, ancestor = to_annotation(record), to_annotation(base.record) if base else local
    if base is None and remote == local:  # The first merge from a copy of the project visits every record.
        return MergeResult(set(), video.annotation_digest)
    result = MergeResult(set(base.decision_ids if base else ()))
    is_local_unchanged = base is not None and base.annotation_digest == video.annotation_digest
    has_new_timeline = not _is_same_generation(ancestor, remote)
    corrections = [] if has_new_timeline else infer_corrections(ancestor, remote, record.schema_version)
    # Only a project that did not generate the annotation receives regenerated questions.
    is_regenerated = has_new_timeline or (
        _has_regenerated_questions(ancestor, remote, corrections) and (base is None or video.recipe_version is None)
    )
    verdicts, added = infer_verdicts(ancestor, remote, corrections, None if is_regenerated else release_name)
    if is_local_unchanged and is_regenerated:
        _undo_published_decisions(project, video.id, remote, result)
        _record_decisions(project, video.id, local, [*corrections, *verdicts], result, conflicts_only=True)
        project.annotations.save_annotation(video.id, remote, recipe_version=None)
    else:
        if is_regenerated:
            accepted_digests = {verdict.wording for verdict in verdicts}
            added = [question for question in added if compute_question_digest(question) in accepted_digests]
            result.conflicts.append(
                "its annotation was generated separately from this project's, which stays and gains only the accepted "
                "questions. Compare the two with `avhub review` before publishing"
            )
        decisions = _record_decisions(project, video.id, local, [*corrections, *verdicts], result)
        if added and not is_regenerated and (rewrite := _infer_question_rewrite(project, video.id, local, remote)):
            _record_decisions(project, video.id, local, [rewrite], result)
        if added:
            # A question that the decisions rebuild must not be stored too, or it would be replaced a second time.
            reviewed = build_reviewed_annotation(local, project.decisions.list_decisions(video.id))
            rebuilt_digests = {item.digest for item in reviewed.questions if item.is_rebuilt}
            added = [question for question in added if compute_question_digest(question) not in rebuilt_digests]
        merged = _add_questions(retain_reviewed_items(ancestor, local, decisions), added, remote)
        if base and not is_regenerated:
            merged = _reopen_questions(project, video.id, merged, remote, result)
        if len(reviewers := {*remote.quality.corrected_by} - {*ancestor.quality.corrected_by}) > 1:
            corrected_by = sorted({*merged.quality.corrected_by, *reviewers})
            merged = merged.replace(quality=merged.quality.replace(corrected_by=corrected_by))
        if not is_regenerated:
            merged = _add_rewrite_origins(merged, remote)
        project.annotations.update_annotation(video.id, merged)
    if base:
        _merge_source(project, video, base.record.source, record.source, result)
    if (is_local_unchanged or (base is None and not is_regenerated)) and (updated := project.videos.get(video.id)):
        result.annotation_digest = updated.annotation_digest
    return result


def _is_same_generation(base: Annotation, remote: Annotation) -> bool:
    """Return whether corrections alone explain how the timeline of `remote` differs from that of `base`."""
    if any(stage not in remote.provenance.stages and stage.stage != REWRITE_STAGE for stage in base.provenance.stages):
        return False

    def get_timeline(annotation: Annotation) -> object:
        sounds = sorted(
            sound.model_dump_json(exclude={"id", "source", "heard_by", "confidence"}) for sound in annotation.sounds
        )
        if not remote.quality.corrected_by:
            return sounds, annotation.model_dump(exclude={"sounds", "questions", "quality", "provenance"})
        # Which derived texts are rebuilt or withheld depends on the version of avhub that packed the record.
        spans = [(segment.start, segment.end) for segment in annotation.segments]
        speech = sorted((utterance.start, utterance.text) for utterance in annotation.speech)
        return sounds, speech, spans, annotation.model_dump(include={"duration", "has_audio", "language"})

    return get_timeline(build_reviewed_annotation(base, infer_corrections(base, remote)).annotation) == get_timeline(
        remote
    )


def _has_regenerated_questions(base: Annotation, remote: Annotation, corrections: Sequence[Decision]) -> bool:
    origins = remote.provenance.stages
    other_origins = [origin for origin in origins if origin.stage != REWRITE_STAGE]
    if other_origins != origins and all(origin in base.provenance.stages for origin in other_origins):
        return False  # The new questions replace those that corrections withheld.
    base_digests = {compute_question_digest(question) for question in base.questions}
    reviews = {compute_question_digest(question): question.review for question in remote.questions}
    # These include the questions that are composed again after `corrections`.
    expected_digests = {reviewed.digest for reviewed in build_reviewed_annotation(base, corrections).questions}
    has_new = any(review is None and digest not in expected_digests for digest, review in reviews.items())
    return has_new and not base_digests <= reviews.keys()


def _infer_question_rewrite(project: Project, video_id: str, local: Annotation, remote: Annotation) -> Rewrite | None:
    """Return the questions that a model wrote for the corrected timeline, if the project has the same corrections.

    As stored questions, they would be withheld by the corrections that they follow from.
    """
    writer = next((origin.model for origin in remote.provenance.stages if origin.stage == REWRITE_STAGE), None)
    reviewed = build_reviewed_annotation(local, project.decisions.list_decisions(video_id))
    basis = compute_rewrite_basis(remote)
    if writer is None or not reviewed.timeline.changes or compute_rewrite_basis(reviewed.annotation) != basis:
        return None
    stored_digests = {compute_question_digest(question) for question in local.questions}
    questions = [
        question.replace(review=None)
        for question in remote.questions
        if compute_question_digest(question) not in stored_digests and not (question.review and question.review.edited)
    ]
    return Rewrite(reviewer=writer, target="questions", basis=basis, questions=questions) if questions else None


def _add_rewrite_origins(annotation: Annotation, remote: Annotation) -> Annotation:
    """Credit the models that rewrote the texts of `remote`, since those texts are merged as corrections."""
    stages = annotation.provenance.stages
    origins = [origin for origin in remote.provenance.stages if origin.stage == REWRITE_STAGE and origin not in stages]
    return annotation.replace(provenance=annotation.provenance.replace(stages=[*stages, *origins]))


def _reopen_questions(
    project: Project, video_id: str, annotation: Annotation, remote: Annotation, result: MergeResult
) -> Annotation:
    """Undo the published verdicts on the questions that `remote` has without one."""
    question_digests = {compute_question_digest(question) for question in remote.questions if question.review is None}
    for stored in project.decisions.list_records(video_id):
        if stored.id in result.decision_ids and getattr(stored.decision, "wording", None) in question_digests:
            project.decisions.undo_subject(video_id, stored.decision.subject)
    questions = [
        question.replace(review=None) if compute_question_digest(question) in question_digests else question
        for question in annotation.questions
    ]
    return annotation.replace(questions=questions)


def _undo_published_decisions(project: Project, video_id: str, remote: Annotation, result: MergeResult) -> None:
    """Undo the published decisions, whose outcome `remote` contains, except for rejections that still apply."""
    question_digests = {compute_question_digest(question) for question in remote.questions}
    for stored in project.decisions.list_records(video_id):
        decision = stored.decision
        if (
            isinstance(decision, Verdict)
            and decision.review.verdict == "rejected"
            and decision.wording not in question_digests
        ):
            continue
        if stored.id in result.decision_ids:
            project.decisions.undo_subject(video_id, decision.subject)


def _record_decisions(
    project: Project,
    video_id: str,
    local: Annotation,
    decisions: Sequence[Decision],
    result: MergeResult,
    *,
    conflicts_only: bool = False,
) -> list[Decision]:
    """Store the remote `decisions`, and return them as stored."""
    stored_by_subject = {stored.decision.subject: stored for stored in project.decisions.list_records(video_id)}
    local_decisions = [stored.decision for stored in stored_by_subject.values()]
    decisions = retarget_decisions(decisions, local_decisions, build_reviewed_annotation(local, local_decisions))
    for decision in decisions:
        stored = stored_by_subject.get(decision.subject)
        if stored and _get_outcome(stored.decision) == _get_outcome(decision):
            result.decision_ids.add(stored.id)
        elif stored and stored.id not in result.decision_ids:
            # Insert the remote decision before the local decision, so that an undo reactivates the remote one.
            project.decisions.undo_decision(video_id, stored.id)
            result.decision_ids.add(project.decisions.add_decision(video_id, decision))
            project.decisions.add_decision(video_id, stored.decision)
            result.conflicts.append(
                f"{_describe_subject(decision, local)} was decided differently by {decision.reviewer}. The decision by "
                f"{stored.decision.reviewer} in this project stays; undo it in `avhub review` to take the other"
            )
        else:
            result.decision_count += 1
            if not conflicts_only:
                result.decision_ids.add(project.decisions.add_decision(video_id, decision))
    return decisions


def _get_outcome(decision: Decision) -> object:
    if isinstance(decision, Verdict):
        return decision.review.verdict, decision.review.verdict == "accepted" and decision.rewording
    return decision.model_dump(exclude={"reviewer", "previous", "earlier_authors", "basis", "is_independent"})


def _describe_subject(decision: Decision, annotation: Annotation) -> str:
    if isinstance(decision, Verdict):
        texts = (
            question.question
            for question in annotation.questions
            if compute_question_digest(question) == decision.wording
        )
        return f"the question {next(texts, decision.wording)!r}"
    if isinstance(decision, CaptionCorrection):
        return f"the {decision.modality} caption" + (f" at {decision.segment.start:g} s" if decision.segment else "")
    if isinstance(decision, Rewrite):
        return f"the rewrite of the {decision.target}"
    reference = getattr(decision, "heard", None)
    time = f" at {reference.start:g} s" if isinstance(reference, ItemRef) else ""
    return f"the {decision.kind} {reference and reference.name!r}{time}"


def _add_questions(annotation: Annotation, added: Sequence[Question], remote: Annotation) -> Annotation:
    """Add the `added` questions by id. `AnnotationRepository.update` restores a replaced one that was accepted."""
    questions = {question.id: question for question in annotation.questions}
    questions |= {question.id: question for question in remap_evidence(added, remote, annotation)}
    return annotation.replace(questions=list(questions.values()))


def _merge_source(project: Project, video: ProjectVideo, base: Source, remote: Source, result: MergeResult) -> None:
    """Apply the source fields that changed in `remote`, except those that were changed locally as well."""
    base_fields, local_fields, remote_fields = (
        source.model_dump(include=set(SOURCE_FIELDS)) for source in (base, video.source, remote)
    )
    remote_changes, local_changes = (
        {name: value for name, value in fields.items() if value != base_fields[name]}
        for fields in (remote_fields, local_fields)
    )
    merged_fields, _ = merge_fields(remote_changes, local_changes)
    project.videos.update_source(video.id, merged_fields)
    result.conflicts += [
        f"source.{name} is {value!r} in the release; this project's {merged_fields[name]!r} stays"
        for name, value in remote_changes.items()
        if value != merged_fields[name]
    ]
