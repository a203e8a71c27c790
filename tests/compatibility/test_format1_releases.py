"""A format 1 release on the Hub has the same content as its format 2 repack, and never conflicts with it."""

import shutil

import pytest

import avhub
from avdc_schema.errors import PublishError
from avdc_schema.version import Version
from avhub.corrections.decisions import CaptionCorrection
from avhub.project.project import open_project
from avhub.publishing.hub_client import Access, HubClient, find_token
from avhub.publishing.release import Release, publish_with_access
from avhub.publishing.repo_snapshot import RepoSnapshot
from avhub.storage.resolver import open_dataset
from builders.reader import read_records
from tests.compatibility.released import execute_sql, unpack_project
from tests.support.datasets import start_in_process_workers

REPO = "org/clips"


@pytest.fixture
def project(tmp_path, hub, monkeypatch):
    """Return the format 1 project, whose format 1 dataset is on the Hub as 1.0.0."""
    for module in ("api.pack", "api.validate", "ingest.import_release"):
        monkeypatch.setattr(f"avhub.{module}.start_workers", start_in_process_workers)
    project = unpack_project("format1", tmp_path)
    directory = shutil.copytree(project / "dataset", tmp_path / "release")
    manifest = open_dataset(directory).manifest.replace(repo=REPO)
    (directory / "manifest.json").write_text(manifest.model_dump_json())
    release = Release(Version(1, 0, 0), directory, manifest)
    publish_with_access(release, HubClient(REPO, find_token(), print), RepoSnapshot(), None, Access(public=False))
    return project


def correct_caption(project):
    with open_project(project, write=True) as instance:
        correction = CaptionCorrection(reviewer="ada", segment=None, modality="visual", text="A barn.")
        instance.decisions.add_decision(min(instance.videos.get_ids()), correction)


def test_republishing_the_same_version_uploads_nothing(project):
    result = avhub.publish(project, version="1.0.0", repo=REPO)
    assert (result.already_published, result.uploads) == (True, {})

    correct_caption(project)
    with pytest.raises(PublishError, match="already published with other data"):
        avhub.publish(project, version="1.0.0", repo=REPO)


def test_next_version_reports_only_the_format_change(project):
    execute_sql(project, "DELETE FROM packed_files")  # as if another project had published 1.0.0
    changes = avhub.publish(project, version="1.1.0", repo=REPO).changes

    assert changes[:3] == ["Videos: no change", "Questions: no change", "Format version: 1 became 2"]
    assert {record.schema_version for record in read_records(open_dataset(REPO))} == {2}
    assert avhub.validate(REPO).ok


def test_merging_a_format_1_release_keeps_local_changes_without_conflict(project):
    execute_sql(project, "DELETE FROM packed_files")
    correct_caption(project)

    assert avhub.import_("dataset", REPO, project=project).problems == []
    assert avhub.publish(project, version="1.1.0", repo=REPO).changes[0] == "Videos: 1 changed"


def test_format_1_rows_have_the_new_fields_empty(tmp_path):
    release = unpack_project("format1", tmp_path) / "dataset"
    rows = [avhub.load(release, config, split="train", cache_dir=tmp_path)[0] for config in ("captions", "scripts")]
    (sample,) = avhub.stream(release, frames=1)

    for row in (*rows, sample):
        assert (row["shots"], row["sounds"][0]["confidence"]) == ([], None)
    assert (sample["schema_version"], sample["source"]["start"]) == (1, None)
    assert [row["speech"][0]["confidence"] for row in (rows[1], sample)] == [None, None]
