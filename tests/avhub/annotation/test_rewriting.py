"""`annotate` rewrites what corrections withhold."""

import pytest

import avhub
from avdc_media.audio import encode_audio
from avhub.corrections.apply import build_reviewed_annotation
from avhub.corrections.submissions import ItemSubmission
from avhub.corrections.timeline import create_item_reference
from avhub.project.project import open_project
from avhub.project.reviewing import record_submission, undo_decision
from tests.support.datasets import pack_in_process
from tests.support.model_server import ModelServer
from tests.support.simulation.models import Simulation
from tests.support.simulation.projects import read_annotated_videos, start_project
from tests.support.simulation.questions import QUESTION_RESPONDERS
from tests.support.simulation.world import DOG, LINES, WOMAN, Story, make_random_story, render_tones


@pytest.fixture(autouse=True)
def model_server(monkeypatch):
    with ModelServer(Simulation(QUESTION_RESPONDERS)) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
        assert server.violations == []


def test_withheld_content_is_rewritten_once_and_returns_after_an_undo(tmp_path):
    start_project(tmp_path, [make_random_story(2, seconds=40)], "[questions]\nper_video = 6\n")
    avhub.annotate(tmp_path)
    video, original = read_annotated_videos(tmp_path)["story0.mp4"]
    sound = next(sound for sound in original.sounds if any(sound.id in item.evidence for item in original.questions))
    with open_project(tmp_path) as project:

        def load_reviewed_annotation():
            return build_reviewed_annotation(original, project.decisions.list_decisions(video.id))

        values = {"label": "zither music", "heard_as": "zither music"}
        submission = ItemSubmission(kind="sound", reviewer="ada", target=create_item_reference(sound), values=values)
        decision_id = record_submission(project, video.id, submission)
        assert load_reviewed_annotation().annotation.captions.audio is None

        estimate = avhub.estimate(tmp_path)
        stages = {cost.stage for cost in estimate.stages}
        assert (estimate.videos, avhub.estimate(tmp_path, sample=1).videos) == (1, 0)
        assert {"caption (rewrite)", "audit (rewrite)", "questions (rewrite)"} <= stages
        assert not any(stage.startswith(("view", "transcribe", "listen", "verify")) for stage in stages)
        assert avhub.annotate(tmp_path, sample=1).rewritten == 0

        assert [avhub.annotate(tmp_path).rewritten for _ in range(2)] == [1, 0]
        reviewed = load_reviewed_annotation()
        assert any("zither" in segment.captions.audio for segment in reviewed.annotation.segments)
        assert "withheld_texts" not in reviewed.count_outcomes()
        assert reviewed.count_outcomes()["replaced"] == sum(item.is_rebuilt for item in reviewed.questions) > 0
        assert reviewed.annotation.quality.corrected_by == ["ada"]
        assert reviewed.annotation.provenance.stages[-1].stage == "rewrite"

        undo_decision(project, video.id, decision_id)
        assert load_reviewed_annotation().annotation == original


def annotate_and_correct(root, kind, values):
    """Annotate one video, and set `values` on its first item of `kind`. Return the video's id."""
    start_project(root, [make_random_story(2)], "[questions]\nper_video = 0\n")
    avhub.annotate(root)
    video, annotation = read_annotated_videos(root)["story0.mp4"]
    target = create_item_reference(getattr(annotation, f"{kind}s")[0])
    with open_project(root) as project:
        record_submission(project, video.id, ItemSubmission(kind=kind, reviewer="ada", target=target, values=values))
    return video.id


def test_rewritten_segment_and_video_captions_are_audited(tmp_path, model_server):
    def add_segment_leak(response):
        response["captions"][0]["caption"] += " A helicopter passes."

    def add_video_leak(response):
        response["text"] += " Something rusty is there."

    video_id = annotate_and_correct(tmp_path, "sound", {"label": "zither music", "heard_as": "zither music"})
    model_server.responder.override_response("JointCaptions", add_segment_leak)
    model_server.responder.override_response("Retelling", add_video_leak)
    assert avhub.annotate(tmp_path).rewritten == 1
    annotation = avhub.show(video_id, tmp_path).annotation
    assert [call.title for call in model_server.calls].count("Revision") == 2
    assert "helicopter" not in annotation.segments[0].captions.joint
    assert "rusty" not in annotation.captions.audio


def test_rewritten_visual_caption_is_audited_if_a_reviewer_wrote_the_joint_caption(tmp_path, model_server):
    video_id = annotate_and_correct(tmp_path, "shot", {"text": "A gate swings. There is piano music."})
    avhub.correct_caption(video_id, "joint", "A gate swings.", reviewer="ada", segment="segment1", project=tmp_path)
    assert avhub.annotate(tmp_path).rewritten == 1
    captions = avhub.show(video_id, tmp_path).annotation.segments[0].captions
    assert (captions.visual, captions.joint) == ("A gate swings.", "A gate swings.")


def test_misaligned_copy_is_excluded_until_it_follows_the_correction_of_its_parent(tmp_path, model_server):
    story = Story(12, [(0, "kitchen", [WOMAN, DOG])], [(0, 5, LINES[0]), (9, 11, "telephone ringing")], seed=1)
    root = start_project(tmp_path / "project", [story], "[questions]\nper_video = 2\n")
    (tmp_path / "sounds").mkdir()
    (tmp_path / "sounds" / "helicopter.wav").write_bytes(encode_audio(render_tones([(1, 3, "helicopter")], 5), "wav"))
    avhub.annotate(root, misalign=1, sounds=tmp_path / "sounds")
    video, annotation = read_annotated_videos(root)["story0.mp4"]
    with open_project(root) as project:
        target = create_item_reference(annotation.sounds[0])
        record_submission(project, video.id, ItemSubmission(kind="sound", reviewer="ada", target=target, values=None))
    assert sum(pack_in_process(root).rows["captions"].values()) == 1

    call_count = len(model_server.calls)
    avhub.annotate(root, sample=1)
    assert len(model_server.calls) == call_count

    assert avhub.annotate(root).failures == []
    assert sum(pack_in_process(root).rows["captions"].values()) == 2
    assert "telephone" not in read_annotated_videos(root)["story0.misaligned.mp4"][1].captions.audio
