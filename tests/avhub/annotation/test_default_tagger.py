"""The `local` preset's listeners, with simulated model jobs and a loopback Hub."""

import pytest

import avhub
from avdc_schema import Segment
from avhub.project.project import open_project
from generation.local.audio.labels import SoundPrediction
from generation.local.audio.tag_events import TaggerPrediction
from generation.local.registry import DEFAULT_TAGGER, TAGGER
from tests.support.clips import make_clip

SETTINGS = '[outputs]\ncaptions = false\nscript = false\n[models]\ntranscriber = "none"\nlinker = "none"\n'
WHISPER_PREDICTION = SoundPrediction(
    start=0, end=2, shape="call", caption="piano music", caption_log_prob=-1, scores={"piano music": 0}
)


@pytest.fixture
def project(tmp_path, hub, monkeypatch):
    """Two videos with audio and one without. Whisper reports a piano, unless the tagger has identified a harp."""

    async def run_job(executor, function, key, requests):
        if key[0] == "tagger.tag":
            return [[TaggerPrediction(start=0, end=2, chances={"Harp": 0.95})] for _ in requests]
        return [[WHISPER_PREDICTION] if key[0] == "captions.listen" and not request[-1] else [] for request in requests]

    async def describe_video(context, timeline):
        return timeline.replace(segments=[Segment(id="segment1", start=0, end=timeline.duration)])

    monkeypatch.setattr("generation.local.base.run_in_executor", run_job)
    monkeypatch.setattr("generation.recipe.describe_video", describe_video)
    for index in range(3):
        make_clip(tmp_path / f"{index}.mp4", seed=index, sound=index < 2)
    (tmp_path / "avhub.toml").write_text(SETTINGS)
    assert avhub.add(*sorted(tmp_path.glob("*.mp4")), project=tmp_path).new == 3
    return tmp_path


def read_sounds_and_listeners(root):
    with open_project(root) as project:
        annotations = [project.annotations.get(video.id) for video in project.videos.iter_by_state("annotated")]
    labels = {sound.label for annotation in annotations for sound in annotation.named_sounds}
    origins = (origin for annotation in annotations for origin in annotation.provenance.stages)
    return labels, {origin.model.partition(":")[0] for origin in origins if origin.stage == "listen"}


def test_run_continues_without_the_tagger_and_redo_upgrades_it_later(project, hub, monkeypatch):
    result = avhub.annotate(project)
    assert (result.annotated, result.failures, result.stopped) == (3, [], None)
    assert sum(TAGGER in note for note in result.notes) == 1
    assert read_sounds_and_listeners(project) == ({"piano music"}, {"whisper-scored", "whisper-free"})
    assert avhub.status(project).outdated == 0

    result = avhub.annotate(project, redo=True)
    assert (result.annotated, sum(TAGGER in note for note in result.notes)) == (0, 1)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda repo_id, filename: filename)
    assert avhub.annotate(project).annotated == 0
    result = avhub.annotate(project, redo=True)
    assert (result.annotated, result.notes) == (2, [])
    assert read_sounds_and_listeners(project) == ({"harp music"}, {"tagger", "whisper-scored", "whisper-free"})
    assert avhub.annotate(project, redo=True).annotated == 0


def test_tagger_that_the_user_named_is_never_omitted(project):
    (project / "avhub.toml").write_text(f'{SETTINGS}listeners = ["{DEFAULT_TAGGER}"]\n')
    assert avhub.annotate(project).notes == []
    assert read_sounds_and_listeners(project) == ({"harp music"}, {"tagger"})
