"""Releases with `media = "links"`, and `avhub fetch`."""

import tarfile
from unittest import mock

import datasets
import pytest

import avhub
from avdc_schema.dataset_reader import read_video_rows
from avhub.project.project import open_project
from avhub.storage.resolver import open_dataset
from builders.reader import read_records
from tests.support.command_line import run_avhub
from tests.support.datasets import make_dataset, pack_records, start_in_process_workers
from tests.support.records import make_annotation, make_record


@pytest.fixture(autouse=True)
def in_process_workers():
    with (
        mock.patch("avhub.ingest.import_release.start_workers", start_in_process_workers),
        mock.patch("avhub.api.pack.start_workers", start_in_process_workers),
        mock.patch("avhub.api.validate.start_workers", start_in_process_workers),
    ):
        yield


def set_media(project, media):
    with open_project(project, write=True) as opened:
        opened.save_options({"dataset": {"media": media, "license": "cc-by-4.0"}})


def annotate_and_pack_links(project):
    with open_project(project, write=True) as opened:
        for video in opened.videos.iter_by_state("added"):
            opened.db.execute("UPDATE videos SET split = 'train' WHERE id = ?", (video.id,))
            annotation = make_annotation(video.id, duration=video.scan.duration, has_audio=video.scan.has_audio)
            opened.annotations.save_annotation(video.id, annotation, recipe_version=None)
    set_media(project, "links")
    avhub.pack(project, "1.0.0")
    return project / "dataset"


@pytest.fixture
def release(video_site, project):
    for _ in range(4):
        video_site.add_video("dogs <b>")
    avhub.collect("dogs <b>", limit=4, project=project)
    video_site.requests.clear()
    return annotate_and_pack_links(project)


def test_links_dataset_has_no_media_and_loads_with_datasets(release, tmp_path):
    assert avhub.validate(release, deep=True).problems == []
    for path in release.rglob("*.tar"):
        with tarfile.open(path) as archive:
            assert all(name.endswith((".json", ".txt")) for name in archive.getnames())
    assert all(row.fingerprint for row in read_video_rows(open_dataset(release)))
    for config, row_counts in open_dataset(release).manifest.rows.items():
        rows = datasets.load_dataset(str(release), config, split="train", cache_dir=str(tmp_path / "cache"))
        assert (len(rows), "mp4" in rows.features) == (row_counts["train"], False)
    card = (release / "README.md").read_text()
    assert ("contains no video" in card, "| **Accepted** | **4** |" in card, "<b>" in card) == (True, True, False)
    assert "dogs <b>  4" in run_avhub("status", "-p", release.parent).out


def test_reading_media_points_to_fetch(release, tmp_path):
    for read_media in (
        lambda: next(iter(avhub.stream(release))),
        lambda: avhub.export("avdc", tmp_path / "export", dataset=release),
        lambda: avhub.evaluate_qa(release, tmp_path / "evaluation", model="gemini:gemini-3.8-flash", max_cost=0),
        lambda: avhub.evaluate_captions(release, tmp_path / "evaluation", model="gemini:gemini-3.8-flash", max_cost=0),
    ):
        with pytest.raises(avhub.DatasetError, match="avhub fetch"):
            read_media()


def test_fetch_rebuilds_the_records_with_their_media(release, video_site, tmp_path):
    result = avhub.fetch(release, tmp_path / "fetched", request_interval=0)

    assert (result.videos, result.total, result.missing, result.problems) == (4, 4, [], [])
    fetched = open_dataset(tmp_path / "fetched")
    assert list(read_records(fetched)) == list(read_records(open_dataset(release)))
    assert (fetched.manifest.version, avhub.validate(tmp_path / "fetched", deep=True).problems) == ("1.0.0", [])
    assert avhub.fetch(release, tmp_path / "fetched") == result
    assert len(video_site.list_downloads()) == 4


def test_fetch_lists_gone_and_changed_videos_and_retries_them(release, video_site, tmp_path):
    removed, private, replaced, reencoded = video_site.videos.values()
    removed.status, private.status, replaced.seed = "removed", "private", 99
    reencoded.clip_options = {"codec_options": {"crf": "32"}, "fps": 10}

    result = run_avhub("fetch", release, tmp_path / "fetched", "--request-interval", 0, "--json")

    [report] = result.parse_json_lines()
    kinds = {video["url"].rpartition("=")[2]: video["kind"] for video in report["missing"]}
    assert kinds == {removed.id: "gone", private.id: "gone", replaced.id: "changed"}
    assert (result.status, report["videos"], open_dataset(tmp_path / "fetched").manifest.version) == (1, 1, None)

    removed.status, private.status, replaced.seed = "public", "public", 2
    assert run_avhub("fetch", release, tmp_path / "fetched").status == 0


def test_fetch_stops_when_the_site_refuses(release, video_site, tmp_path):
    video_site.on_request = lambda path: 429 if len(video_site.requests) > 4 else None
    result = avhub.fetch(release, tmp_path / "fetched", request_interval=0)
    assert (result.videos, result.missing, "Wait an hour" in result.stopped) == (2, [], True)


def test_fetch_cuts_all_clips_from_one_download(video_site, project, tmp_path):
    url = video_site.get_page_url(video_site.add_video(seconds=8))
    (project / "clips.csv").write_text(f"url,start,end\n{url},0.5,3\n{url},4.2,7\n")
    assert avhub.add(project / "clips.csv", project=project).new == 2
    release = annotate_and_pack_links(project)

    result = avhub.fetch(release, tmp_path / "fetched", request_interval=0)

    assert (result.videos, result.missing, len(video_site.list_downloads())) == (2, [], 2)
    assert sorted(record.duration for record in read_records(open_dataset(result.directory))) == pytest.approx(
        [2.5, 2.8], abs=0.05
    )


def test_fetch_follows_only_http_links(release, video_site, tmp_path):
    local_file = next((release.parent / ".avhub" / "media").rglob("source"))
    with open_project(release.parent, write=True) as project:
        project.videos.update_source(local_file.parent.name, {"url": local_file.as_uri()})
    with mock.patch("avhub.packing.writer.require_linkable_videos"):
        avhub.pack(release.parent)

    [missing] = avhub.fetch(release, tmp_path / "fetched", request_interval=0).missing

    assert (missing.id, missing.reason) == (local_file.parent.name, "only http(s) links are followed")


def test_fetch_refuses_a_directory_of_other_videos_and_an_embedded_dataset(release, tmp_path):
    embedded = make_dataset(tmp_path / "other", 1)
    for target, output_directory, expected in [
        (release, embedded.parent, "does not have"),
        (release, release.parent, "another directory"),
        (embedded, tmp_path / "fetched", "nothing to fetch"),
    ]:
        with pytest.raises(avhub.UsageError, match=expected):
            avhub.fetch(target, output_directory)


def test_imported_links_release_packs_the_same_files(release, tmp_path):
    (tmp_path / "continued").mkdir()
    (tmp_path / "continued" / "avhub.toml").write_text("[collect]\nrequest_interval = 0\n")
    assert avhub.import_("dataset", release, project=tmp_path / "continued").videos == 4
    assert avhub.pack(tmp_path / "continued").get_shards() == open_dataset(release).manifest.get_shards()


def test_switching_back_to_embedded_restores_the_media(release):
    set_media(release.parent, "embedded")
    avhub.pack(release.parent)
    assert avhub.validate(release, deep=True).problems == []
    assert all(row.size for row in read_video_rows(open_dataset(release)))


@pytest.mark.parametrize(("url", "expected"), [(None, "needs an http"), ("http://127.0.0.1/a", "deletes the packed")])
def test_links_need_a_url_and_keep_the_only_copy(tmp_path, url, expected):
    record = make_record("video0")
    (path := tmp_path / "video0.mp4").write_bytes(b"video")
    dataset = pack_records(tmp_path, [(record.replace(source=record.source.replace(url=url)), path)])
    path.unlink()
    set_media(tmp_path, "links")
    with pytest.raises(avhub.InputError, match=expected):
        avhub.pack(tmp_path)
    assert open_dataset(dataset).manifest.media == "embedded"
