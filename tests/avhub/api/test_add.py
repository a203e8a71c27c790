import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import avhub
from avhub.project.project import open_project
from tests.support.clips import make_clip
from tests.support.command_line import run_avhub
from tests.support.records import make_annotation


@pytest.fixture
def video_directory(tmp_path):
    directory = tmp_path / "videos"
    make_clip(directory / "a.mp4", seed=1)
    make_clip(directory / "b.mp4", seed=2)
    return directory


@pytest.fixture
def project_directory(tmp_path):
    return tmp_path / "project"


def get_rows_by_name(project_directory):
    return {row.source.rpartition("/")[2]: row for row in avhub.list_inputs(project_directory)}


def annotate_all(project_directory):
    with open_project(project_directory, write=True) as project:
        for video in project.videos.iter_by_state("added"):
            project.annotations.save_annotation(video.id, make_annotation(video.id), recipe_version=None)


def get_sources(project_directory):
    with open_project(project_directory) as project:
        return [video.source for video in project.videos.iter_by_state()]


def test_symbolic_link_to_itself_fails_without_stopping_the_other_inputs(tmp_path, project_directory):
    make_clip(tmp_path / "in" / "b.mp4")
    (tmp_path / "in" / "a.mp4").symlink_to("a.mp4")
    result = avhub.add(tmp_path / "in", project=project_directory)
    assert (result.new, ["a.mp4: not a regular file" in message for message in result.failures]) == (1, [True])


def test_directory_adds_each_video_once_for_any_file_name(tmp_path, project_directory):
    directory = tmp_path / "in"
    names = ["talk.v1.mp4", "talk.v2.MP4", "a/x.mp4", "b/x.mp4", "ночь 夜.mkv", os.fsdecode(b"caf\xe9.mp4")]
    for seed, name in enumerate([*names, ".hidden/x.mp4", "._talk.v1.mp4"]):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        make_clip(tmp_path / f"temporary{name[-4:].lower()}", seed=seed).rename(directory / name)
    (directory / "notes.txt").write_text("not a manifest here")
    (directory / "a" / "loop").symlink_to(directory)
    assert run_avhub("add", directory, "-p", project_directory).status == 0
    rows = run_avhub("list", "--json", "-p", project_directory).parse_json_lines()
    assert len({row["id"] for row in rows}) == len(rows) == len(names)
    expected = {
        "state": "added",
        "reason": None,
        "duration": 2.0,
        "width": 64,
        "height": 48,
        "has_audio": True,
        "cuts": [],
    }
    assert all(expected.items() <= row.items() for row in rows)


def test_invalid_file_fails_alone_and_is_dropped_after_deletion(video_directory, project_directory):
    (video_directory / "text.mp4").write_text("not a video")
    result = run_avhub("add", video_directory, "-p", project_directory)
    assert result.status == 1
    prefixes = [line.split(":")[0] for line in result.err.splitlines()]
    assert prefixes == [
        "failed",
        "failed",
        "Added 2 videos (1 failed).",
    ]
    assert "tracebacks are in" in result.err.splitlines()[1]
    assert get_rows_by_name(project_directory)["text.mp4"].state == "failed"
    (video_directory / "text.mp4").unlink()
    assert run_avhub("add", video_directory, "-p", project_directory).status == 0
    assert set(get_rows_by_name(project_directory)) == {"a.mp4", "b.mp4"}


@pytest.mark.parametrize(("name", "message"), [("missing", "does not exist"), ("empty", "contains no videos")])
def test_source_without_videos_prints_one_error_and_creates_no_project(tmp_path, project_directory, name, message):
    (tmp_path / "empty").mkdir()
    result = run_avhub("build", tmp_path / name, "-p", project_directory)
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert message in result.err
    assert not project_directory.exists()


def test_copied_or_moved_file_is_not_decoded_again(video_directory, project_directory):
    avhub.add(video_directory, project=project_directory)
    annotate_all(project_directory)
    before = get_rows_by_name(project_directory)
    proxies = {path: path.stat().st_mtime_ns for path in project_directory.rglob("proxy.mp4")}
    shutil.copy(video_directory / "a.mp4", video_directory / "copy.mp4")
    (video_directory / "b.mp4").rename(video_directory / "moved.mp4")
    assert avhub.add(video_directory, project=project_directory).new == 0
    after = get_rows_by_name(project_directory)
    assert set(after) == {"a.mp4", "copy.mp4", "moved.mp4"}
    assert (after["moved.mp4"].id, after["moved.mp4"].state) == (before["b.mp4"].id, "annotated")
    assert after["copy.mp4"].reason == "duplicate: the same content as a.mp4"
    assert proxies == {path: path.stat().st_mtime_ns for path in project_directory.rglob("proxy.mp4")}

    (video_directory / "a.mp4").unlink()
    avhub.add(video_directory, project=project_directory)
    assert {name: row.state for name, row in get_rows_by_name(project_directory).items()} == {
        "copy.mp4": "annotated",
        "moved.mp4": "annotated",
    }


def test_overwritten_file_is_a_new_video_and_old_content_can_be_restored(video_directory, project_directory):
    avhub.add(video_directory, project=project_directory)
    annotate_all(project_directory)
    old_content, old_stat = (video_directory / "a.mp4").read_bytes(), (video_directory / "a.mp4").stat()
    make_clip(video_directory / "a.mp4", seed=9)
    os.utime(video_directory / "a.mp4", ns=(old_stat.st_atime_ns, old_stat.st_mtime_ns))
    avhub.add(video_directory, project=project_directory)
    status = avhub.status(project_directory)
    assert (status.annotated, status.added, status.funnel) == (1, 1, {"replaced": 1})
    (video_directory / "a.mp4").write_bytes(old_content)
    avhub.add(video_directory, project=project_directory)
    assert avhub.status(project_directory).annotated == 2


def test_only_selected_manifest_columns_are_in_source_metadata(video_directory, project_directory):
    manifest = video_directory / "clips.csv"
    manifest.write_text(
        "file,id,license,url,Topic,email\na.mp4,007,cc0,https://example.org/a?sig=1,dogs,me@example.org\n"
    )
    avhub.add(manifest, project=project_directory)
    (source,) = get_sources(project_directory)
    assert (source.id, source.license, source.url, source.metadata) == ("007", "cc0", "https://example.org/a", {})
    assert "Topc" in avhub.add(manifest, project=project_directory, metadata_columns=["Topic", "Topc"]).notes[0]
    avhub.add(video_directory, project=project_directory)
    assert (get_sources(project_directory)[0].id, get_sources(project_directory)[0].metadata) == (
        "007",
        {"Topic": "dogs"},
    )


def test_row_that_puts_a_group_in_two_splits_is_rejected(video_directory, project_directory):
    (video_directory / "clips.csv").write_text("path,group,split\na.mp4,talk,train\nb.mp4,talk,test\n")
    assert run_avhub("add", video_directory / "clips.csv", "-p", project_directory).status == 0
    assert "two splits (test and train)" in get_rows_by_name(project_directory)["b.mp4"].reason


def test_urls_are_downloaded_once_and_credentials_are_not_stored(video_directory, project_directory):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    (video_directory / "clips.txt").write_text("b.mp4\ngone.mp4\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=video_directory)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        base = f"127.0.0.1:{server.server_port}"
        urls = f"http://me:hunter2@{base}/a.mp4?signature=hunter2", f"http://{base}/clips.txt"
        try:
            first, second = (avhub.add(*urls, project=project_directory) for _ in range(2))
        finally:
            server.shutdown()
    assert (first.new, second.known) == (2, 2)
    assert first.failures == [f"http://{base}/gone.mp4: the server answered 404 File not found"]
    assert requests.count("/b.mp4") == 1
    assert get_sources(project_directory)[0].url == f"http://{base}/a.mp4"
    assert not [path for path in project_directory.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_fsspec_directory_is_listed(video_directory, project_directory, tmp_path):
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "videos")
    assert avhub.add(f"zip://videos::{archive}", project=project_directory).new == 2
    assert [(source.name, source.url) for source in get_sources(project_directory)] == [
        ("a.mp4", None),
        ("b.mp4", None),
    ]


def test_removed_video_and_derived_copies_are_not_added_again(video_directory, project_directory):
    avhub.add(video_directory, make_clip(video_directory / "c.mp4", seed=3), project=project_directory)
    first_id, derived_id, other_id = (row.id for row in avhub.list_inputs(project_directory))
    with open_project(project_directory, write=True) as project:
        project.db.execute("UPDATE videos SET borrows_from = ? WHERE id = ?", (first_id, derived_id))
    assert f"That is the name of {first_id}" in run_avhub("remove", other_id, "a.mp4", "-p", project_directory).err
    result = run_avhub("remove", first_id, "-p", project_directory)
    assert f"Removed {derived_id} (b.mp4), made from {first_id}" in result.err
    assert "Older tags" in result.err
    (video_directory / "a.mp4").rename(video_directory / "renamed.mp4")
    avhub.add(video_directory, project=project_directory)
    assert [row.id for row in avhub.list_inputs(project_directory, state="added")] == [other_id]
    assert [path.parent.name for path in project_directory.rglob("proxy.mp4")] == [other_id]
    assert avhub.add(video_directory, project=project_directory, restore=True).new == 2


def test_project_that_contains_its_videos_can_be_moved(tmp_path):
    make_clip(tmp_path / "old" / "a.mp4")
    avhub.add(tmp_path / "old", project=tmp_path / "old")
    (tmp_path / "old").rename(tmp_path / "new")
    assert get_rows_by_name(tmp_path / "new")["a.mp4"].source == str(tmp_path / "new" / "a.mp4")
