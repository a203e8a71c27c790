"""The per-video work that would dominate commands on a large project."""

from unittest import mock

import avhub
from avhub.project.project import open_project
from avhub.state.videos import VideoRepository
from tests.support.clips import make_clip


def test_adding_unchanged_files_parses_and_writes_no_video(tmp_path):
    clips = [make_clip(tmp_path / f"{seed}.mp4", seed=seed) for seed in range(2)]
    avhub.add(*clips, project=tmp_path)
    with open_project(tmp_path, write=True) as project, mock.patch.object(VideoRepository, "_parse_row") as parse_mock:
        assert avhub.add(*clips, project=project).known == 2
        assert (parse_mock.call_count, project.db.total_changes) == (0, 0)


def test_scan_values_are_read_from_an_index_without_parsing_json(tmp_path):
    with open_project(tmp_path, write=True, create=True) as project:
        statements = []
        project.db.set_trace_callback(statements.append)
        project.measures.list_scan_values()
        opcodes = {row["opcode"] for row in project.db.execute(f"EXPLAIN {statements[0]}")}
    assert "Column" in opcodes
    assert "Function" not in opcodes
