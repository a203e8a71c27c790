"""Pilots, the call log, sampling settings and cache-aware estimates, against the loopback server."""

import shutil
import threading

import pytest

import avhub
from avdc_schema.errors import UsageError
from avhub.cli import console
from avhub.cost.estimates import estimate_call_costs
from avhub.project.project import open_project
from avhub.project.settings import Settings
from avhub.project.video_selection import VideoSelection
from generation.chat.types import ExpectedCall
from generation.local.audio.candidates import store_candidates
from generation.local.audio.labels import ClassifiedSpan
from generation.prompts import list_built_in_prompts
from generation.timeline.segmentation import segment_video
from generation.vocabulary.sounds import SOUNDS, match_sound
from tests.support.command_line import run_avhub
from tests.support.model_server import ModelServer
from tests.support.simulation.models import Simulation
from tests.support.simulation.questions import QUESTION_RESPONDERS
from tests.support.simulation.world import make_random_story, render_story

SETTINGS = '[dataset]\nsplits = {train = 1}\n[models]\npreset = "gemini"\n[questions]\nper_video = 2\n[services]\n'


@pytest.fixture(scope="module")
def server():
    with ModelServer(Simulation(QUESTION_RESPONDERS)) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.env.items():
            patch.setenv(name, value)
        yield server


@pytest.fixture(scope="module")
def pilot(tmp_path_factory, server):
    """A project of four videos, of which story1.mp4 is annotated, and the steps that its run reported."""
    root, steps = tmp_path_factory.mktemp("pilot"), []
    for seed in range(4):
        render_story(root / "videos" / f"story{seed}.mp4", make_random_story(seed))
    (root / "avhub.toml").write_text(SETTINGS)
    avhub.add(root / "videos", project=root)
    result = avhub.annotate(root, videos="story1.mp4", max_cost=9, progress=lambda step, *_: steps.append(step))
    assert (result.annotated, result.failures) == (1, [])
    return root, steps


@pytest.fixture
def project(pilot, tmp_path):
    return shutil.copytree(pilot[0], tmp_path / "project")


def append_text(path, text):
    with path.open("a") as file:
        file.write(text)


def execute_sql(project, statement):
    with open_project(project, write=True) as current_project:
        return [tuple(row) for row in current_project.db.execute(statement)]


def test_progress_names_the_stage(pilot):
    assert {"Annotating (view)", "Annotating (questions)"} <= set(pilot[1])
    assert pilot[1][-1] == "Annotating"


def test_redirected_progress_repeats_without_updates(monkeypatch):
    lines, has_repeated = [], threading.Event()
    monkeypatch.setattr(console, "_PROGRESS_LOG_INTERVAL_SECONDS", 0.001)
    monkeypatch.setattr(console, "print_message", lambda line: (lines.append(line), lines[1:] and has_repeated.set()))
    with console.show_progress() as progress:
        progress("Annotating (view)", 0, 1)
        assert has_repeated.wait(60)
    assert set(lines) == {"Annotating (view): 0 of 1"}


def test_named_video_is_annotated_or_explained(project):
    assert avhub.annotate(project, videos=["story1.mp4"]).notes == ["story1.mp4 was skipped: it is up to date."]
    assert avhub.estimate(project, videos=[project / "videos" / "story2.mp4", "story2.mp4"]).videos == 1
    with pytest.raises(UsageError, match=r'No video has the id or file name "nope\.mp4"'):
        avhub.annotate(project, videos=["nope.mp4"])


def test_sample_depends_only_on_the_seed(project):
    def select_ids(count, seed):
        with open_project(project) as current_project:
            videos = VideoSelection(sample=count, seed=seed).list_videos(
                current_project, retry_failed=False, redo_version=None
            )
        return tuple(video.id for video in videos)

    assert select_ids(2, 0) == select_ids(3, 0)[:2]
    assert len({select_ids(1, seed) for seed in range(20)}) == 3


def test_fully_cached_redo_is_quoted_as_nothing_without_a_key(project, monkeypatch, server):
    for name in server.env:
        monkeypatch.delenv(name)
    execute_sql(project, "UPDATE videos SET recipe_version = 'old' WHERE outcome = 'annotated'")
    estimate = avhub.estimate(project, redo=True)
    assert (estimate.videos, estimate.calls, estimate.high) == (1, 0, 0)
    assert "$0.00" in run_avhub("estimate", "--redo", "-p", project).out


@pytest.mark.parametrize(
    ("prompt", "cached_stages"),
    [("summarize", {"transcribe", "listen", "view", "verify", "caption", "audit"}), ("listen", {"transcribe", "view"})],
)
def test_redo_estimate_omits_the_stages_that_an_edit_leaves_cached(project, prompt, cached_stages):
    append_text(avhub.copy_prompt(prompt, project), "Be brief.")
    paid_stages = {stage.stage for stage in avhub.estimate(project, redo=True).stages if stage.dollars}
    assert prompt in paid_stages
    assert not paid_stages & cached_stages


def redo_and_get_cost(project):
    spent_usd = avhub.estimate(project).spent
    assert avhub.annotate(project, redo=True, max_cost=9).annotated == 1
    return avhub.estimate(project).spent - spent_usd


def get_certain_stages(estimate):
    return {stage.stage for stage in estimate.stages if stage.low}


def test_redo_estimate_separates_edited_requests_from_later_ones_through_several_edits(project):
    for prompts, stages in [
        (["view"], {"view"}),
        (["listen", "caption_joint"], {"listen", "caption"}),
        (["view", "verify"], {"view", "verify"}),
    ]:
        for prompt in prompts:
            path = project / "prompts" / f"{prompt}.j2"
            append_text(path if path.exists() else avhub.copy_prompt(prompt, project), "Be brief.")
        estimate = avhub.estimate(project, redo=True)
        assert get_certain_stages(estimate) == stages
        assert "questions" in {stage.stage for stage in estimate.stages if stage.conditional_dollars}
        assert "if the new responses change" in run_avhub("estimate", "--redo", "-p", project).out
        # The simulated models ignore the edits, so no conditional request is sent.
        assert redo_and_get_cost(project) == pytest.approx(estimate.dollars - estimate.conditional_dollars, rel=0.05)


def test_redo_estimate_covers_a_run_whose_responses_change(project, server):
    def extend_descriptions(response):
        for item in response["descriptions"]:
            item["description"] += ", with a lisp"

    append_text(avhub.copy_prompt("voices", project), "Mention a lisp.")
    estimate = avhub.estimate(project, redo=True)
    server.responder.override_response("Voices", extend_descriptions)
    cost_usd = redo_and_get_cost(project)
    assert 2 * (estimate.dollars - estimate.conditional_dollars) < cost_usd < estimate.high < 2 * cost_usd


def test_redo_estimate_has_no_conditional_cost_if_every_request_changes(project):
    append_text(project / "avhub.toml", "temperature = 0.5\n")
    estimate = avhub.estimate(project, redo=True)
    assert {"transcribe", "view", "caption", "questions", "check_blind"} <= get_certain_stages(estimate)
    assert estimate.conditional_dollars < 0.2 * estimate.dollars


def test_redo_estimate_without_a_call_log_is_a_range_from_the_first_uncached_stage(project):
    execute_sql(project, "DELETE FROM call_log")
    append_text(avhub.copy_prompt("view", project), "Be brief.")
    estimate = avhub.estimate(project, redo=True)
    assert get_certain_stages(estimate) == {"view"}
    assert estimate.conditional_dollars > 0


def test_evaluation_estimate_applies_the_tier_discount():
    calls = [ExpectedCall("eval", "gemini:gemini-3.8-flash", 10, 10, 500, 50)]
    standard, flex = (
        sum(estimate_call_costs(Settings(services={"gemini": {"tier": tier}}), calls).values())
        for tier in ("standard", "flex")
    )
    assert flex == standard / 2 > 0


def test_copied_prompt_outdates_nothing_and_an_edit_is_never_overwritten(project):
    path = avhub.copy_prompt("view.j2", project)
    assert path.read_bytes() == list_built_in_prompts()["view"].read_bytes()
    append_text(project / "avhub.toml", "fps = 1\n[recipe]\nsegment_seconds = 15\n")
    assert avhub.status(project).outdated == 0
    append_text(path, "Be brief.")
    assert run_avhub("prompt", "view", "-p", project).status == 2
    assert path.read_text().endswith("Be brief.")
    assert "view" in run_avhub("prompt", "veiw", "-p", project).err


def test_call_log_accounts_for_the_spend_and_is_deleted_with_the_video(project, server):
    report = avhub.show("story1.mp4", project, calls=True)
    assert all(call.prompt and call.response and call.seconds for call in report.calls)
    assert sum(call.dollars for call in report.calls) == pytest.approx(report.dollars)
    media = next(call.media for call in report.calls if call.stage == "view")
    assert (media.picture, media.sound) == (True, False)
    output = run_avhub("show", report.id, "--calls", "-p", project).out
    assert all(question.question in output for question in [*report.annotation.questions, *report.dropped])
    assert report.annotation.shots[0].text in output
    assert report.calls[0].prompt.splitlines()[0] in output
    assert run_avhub("show", report.id, "--json", "-p", project).parse_json_lines()[0]["id"] == report.id
    assert run_avhub("remove", report.id, "--yes", "-p", project).status == 0
    assert execute_sql(project, "SELECT id FROM call_log UNION ALL SELECT digest FROM call_contexts") == []


def test_calls_from_before_the_log_show_their_usage_and_responses(project):
    call_count = len(avhub.show("story1.mp4", project, calls=True).calls)
    execute_sql(project, "DELETE FROM call_log")
    outcomes = [call.outcome for call in avhub.show("story1.mp4", project, calls=True).calls]
    assert outcomes == ["unlogged"] * call_count + ["cached"] * call_count


def test_changed_settings_reach_the_service_and_diff_compares_the_pilots(pilot, project, server, tmp_path):
    append_text(project / "avhub.toml", "temperature = 0.5\n[recipe]\nsegment_seconds = 4\n")
    assert avhub.annotate(project, redo=True, sample=1, max_cost=9).annotated == 1
    assert server.calls[-1].body["generationConfig"]["temperature"] == 0.5
    first_pilot = shutil.copytree(pilot[0], tmp_path / "first")
    difference = avhub.diff(first_pilot, project)
    assert any(change.path.startswith("segments[") for change in difference.fields)
    assert difference.metrics["segments per video"][0] < difference.metrics["segments per video"][1]
    assert 0 < difference.metrics["dollars, all runs"][0] < difference.metrics["dollars, all runs"][1]
    assert "segments per video" in run_avhub("diff", first_pilot, project).out


def test_frame_rate_repeats_only_requests_with_frames(project, server):
    append_text(project / "avhub.toml", "fps = 0.5\n")
    paid_stages = {stage.stage for stage in avhub.estimate(project, redo=True).stages if stage.dollars}
    assert "view" in paid_stages
    assert "transcribe" not in paid_stages
    call_count = len(server.calls)
    assert avhub.annotate(project, redo=True, max_cost=9).annotated == 1
    media_parts = [call.body["contents"][0]["parts"][0] for call in server.calls[call_count:]]
    assert media_parts
    assert all(part["videoMetadata"] == {"fps": 0.5} for part in media_parts)


def test_discarded_candidates_have_a_reason(project):
    report = avhub.show("story1.mp4", project)
    (kept_sound,), music = report.annotation.sounds, SOUNDS["music"]
    spans = [
        ClassifiedSpan(match_sound(kept_sound.heard_as), kept_sound.start, kept_sound.end, 0.9),
        ClassifiedSpan(music, 0, 1, 0.1),
        ClassifiedSpan(music, 2, 3, 0.2),
    ]
    with open_project(project, write=True) as current_project:
        store_candidates(current_project.results, report.id, "gemini:gemini-3.8-flash", spans)
    reasons = [sound.reason for sound in avhub.show(report.id, project, calls=True).discarded_sounds]
    assert reasons == ["confidence below 0.15", "dropped when listeners were merged, or by a later check"]
    assert reasons[0] in run_avhub("show", report.id, "--calls", "-p", project).out


@pytest.mark.parametrize("target_seconds", [3, 15, 60])
def test_segments_approach_the_target_length(target_seconds):
    lengths = [end - start for start, end in segment_video(120, [], [], target_seconds)]
    assert all(0.8 * target_seconds <= length <= 2 * target_seconds for length in lengths)
