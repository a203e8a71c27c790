"""No result that the release cached is paid for or computed again."""

import asyncio

import jinja2
import pytest

import avhub
from generation.local.transcriber import get_speech_spans
from generation.runtime import AudioInput, RunContext
from tests.compatibility.released import execute_sql, unpack_project

MODEL = "gemini:gemini-3.8-flash"
CHANGED_TITLES = {
    "AudioCaptions",
    "Audit",
    "Clues",
    "Drafts",
    "FullSolutions",
    "JointCaptions",
    "Retelling",
    "Revision",
    "Solutions",
    "Suggestions",
    "Verdict",
    "Verdicts",
    "Viewing",
}
"""The response schema titles of the stages whose requests have changed since the release."""
SHOT_TITLES = {"Viewing", "Verdict", "JointCaptions", "Audit", "Suggestions"}
"""Those whose requests ask for or list shots, and so change only with the built-in `view.j2`."""
TEMPLATE_TITLES = {"Linking"}
"""Those whose requests have changed only in their built-in template."""


def redo_annotations(project):
    """Annotate every video again. Returns the number of videos, without misaligned copies."""
    execute_sql(project, "UPDATE videos SET recipe_version = 'outdated'")
    result = avhub.annotate(project, redo=True)
    assert (result.failures, result.stopped) == ([], None)
    assert execute_sql(project, "SELECT id FROM videos WHERE recipe_version = 'outdated'") == []
    return result.annotated


def list_cache_keys(project):
    return sorted(key for (key,) in execute_sql(project, "SELECT key FROM results"))


def list_questions(project):
    """Return the id, text, options in order, and answer of every stored question."""
    return execute_sql(
        project,
        "SELECT value ->> 'id', value ->> 'question', value ->> 'options', value ->> 'answer'"
        " FROM annotations, json_each(body, '$.questions') ORDER BY video_id, 1",
    )


def list_requests(server):
    return [(call.title, call.text) for call in server.calls]


@pytest.mark.parametrize("name", ["format1", "all_stages", "local_models"])
def test_outdated_annotations_are_kept_and_cost_nothing(name, tmp_path, server):
    project = unpack_project(name, tmp_path)
    expected_keys, expected_questions = list_cache_keys(project), list_questions(project)

    assert avhub.status(project).outdated > 0
    assert avhub.annotate(project).annotated == 0
    assert (list_requests(server), list_cache_keys(project)) == ([], expected_keys)
    assert list_questions(project) == expected_questions


@pytest.mark.parametrize(("name", "video_count"), [("format1", 3), ("all_stages", 3)])
def test_forced_redo_makes_requests_only_in_changed_stages(name, video_count, tmp_path, server):
    assert redo_annotations(unpack_project(name, tmp_path)) == video_count
    assert {call.title for call in server.calls} <= CHANGED_TITLES | SHOT_TITLES | TEMPLATE_TITLES


def test_released_templates_render_the_same_prompts_as_project_overrides(tmp_path, server, monkeypatch):
    """Pins template names, variables, their attributes and filters: any other prompt text is a cache miss."""
    project = unpack_project("all_stages", tmp_path)
    overrides = (project / "released_prompts").rename(project / "prompts")
    rendered_names, render = set(), jinja2.Template.render

    def record_render(template, *args, **kwargs):
        rendered_names.add(template.name)
        return render(template, *args, **kwargs)

    monkeypatch.setattr(jinja2.Template, "render", record_render)
    # The visual detail makes the audit render `revise`.
    leak = {"caption": "A dog barks. Someone with a long beard waves."}
    server.responder.override_response("AudioCaptions", lambda response: response["captions"][0].update(leak))
    redo_annotations(project)
    assert {call.title for call in server.calls} <= CHANGED_TITLES
    assert list_questions(project)

    # `foreign_sounds` is rendered only for a new copy. The copy's own cache keys depend on the encoder's output.
    execute_sql(project, "DELETE FROM results WHERE CAST(value AS TEXT) IN (SELECT id FROM videos)")
    execute_sql(project, "DELETE FROM annotations WHERE video_id IN (SELECT id FROM videos WHERE derived_from NOTNULL)")
    execute_sql(project, "DELETE FROM videos WHERE derived_from NOTNULL")
    assert avhub.annotate(project, misalign=0.5).misaligned == 1
    assert "Foreign" not in dict(list_requests(server))
    assert {path.name for path in overrides.iterdir()} - rendered_names == set()


def test_released_misaligned_copy_is_not_made_again(tmp_path, server):
    result = avhub.annotate(unpack_project("all_stages", tmp_path), misalign=0.5)
    assert (result.misaligned, result.failures, list_requests(server)) == (0, [], [])


def test_repeated_evaluation_makes_no_model_request(tmp_path, server):
    project = unpack_project("all_stages", tmp_path)
    options = {"model": MODEL, "judge": MODEL, "split": "train"}
    assert avhub.evaluate_qa(project / "dataset", project, limit=4, **options)
    assert avhub.evaluate_captions(project / "dataset", project, limit=1, **options)
    assert list_requests(server) == []


def test_released_speech_spans_are_not_detected_again(tmp_path):
    """The run has no workers, so a cache miss fails. The other local jobs have changed since the release."""
    project = unpack_project("local_models", tmp_path)
    ((video_id,),) = execute_sql(project, "SELECT id FROM videos")
    run = RunContext(dict(execute_sql(project, "SELECT key, value FROM results")), None, None, tmp_path, tmp_path)

    assert isinstance(asyncio.run(get_speech_spans(run, AudioInput(video_id, tmp_path, 1))), list)
