"""`annotate` and `build` report the cost of the run, and the videos that a changed recipe did not reach."""

import pytest

import avhub
from tests.support.command_line import run_avhub
from tests.support.model_server import ModelServer
from tests.support.simulation.models import Simulation
from tests.support.simulation.projects import SCRIPT_ONLY, start_project
from tests.support.simulation.world import make_random_story


@pytest.fixture
def project_directory(tmp_path, monkeypatch):
    with ModelServer(Simulation()) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield start_project(tmp_path, [make_random_story(seed) for seed in range(2)], SCRIPT_ONLY)


def test_summary_has_the_cost_of_this_run_only(project_directory):
    first_cost_usd = avhub.annotate(project_directory, limit=1).dollars
    assert 0 < first_cost_usd == pytest.approx(avhub.status(project_directory).dollars)
    summary = run_avhub("annotate", "-p", project_directory).err
    assert f"This run cost ${avhub.status(project_directory).dollars - first_cost_usd:.2f}." in summary
    assert run_avhub("annotate", "-p", project_directory).err == "No video is waiting to be annotated.\n"


def test_changed_recipe_without_redo_reports_the_outdated_videos(project_directory):
    assert avhub.annotate(project_directory).notes == []
    assert "No video is outdated" in run_avhub("estimate", "-p", project_directory, "--redo").out
    with (project_directory / "avhub.toml").open("a") as settings_file:
        settings_file.write("[recipe]\nverifier_rounds = 2\n")
    assert "--redo" in run_avhub("estimate", "-p", project_directory).out
    for arguments in (["annotate", "--sample", "1"], ["build"]):
        assert "note: Outdated videos (2)" in run_avhub(*arguments, "-p", project_directory).err
    assert avhub.annotate(project_directory, redo=True).notes == []
    assert avhub.annotate(project_directory).notes == []
