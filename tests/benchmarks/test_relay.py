import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import pytest

from benchmarks.relay import queues, server as relay_server, shot_review
from benchmarks.relay.review import score_verdicts, write_packets
from benchmarks.relay.runner import EXAMPLES_DIRECTORY, replay_exchange, run_recipe
from tests.support.model_server import ModelServer
from tests.support.simulation.models import Simulation
from tests.support.simulation.questions import QUESTION_RESPONDERS
from tests.support.simulation.world import FARM, render_story

RECORDINGS = {
    f"{path.stem}/{name}": entry
    for path in sorted(Path(__file__).with_name("recordings").glob("*.json"))
    for name, entry in json.loads(path.read_text(encoding="utf-8")).items()
}


def assert_replay_matches(entry, video_path, scratch_directory):
    result, unused_exchanges = replay_exchange(entry, video_path, scratch_directory)
    assert [exchange["key"] for exchange in unused_exchanges] == []
    assert asdict(result.question_yield) == entry["question_yield"]


@pytest.mark.parametrize("name", RECORDINGS)
def test_recorded_responses_of_a_real_model_give_the_recorded_yield(name, tmp_path):
    assert_replay_matches(RECORDINGS[name], EXAMPLES_DIRECTORY / Path(name).name, tmp_path)


def test_wait_prints_pending_requests_then_invalid_responses_then_the_end(tmp_path):
    (queue := tmp_path / "writer").mkdir()
    assert queues.wait_for_requests(queue, 0, 0, 100).startswith("NO REQUESTS YET")
    with ThreadPoolExecutor() as executor:
        future = executor.submit(queues.submit_request, queue, "a", "Say yes.", lambda: False)
        outputs = [queues.wait_for_requests(queue, 10, 0, max_characters) for max_characters in (100, 1)]
        queues.get_response_path(queue, "a").write_text('{"answer": ')
        outputs.append(queues.wait_for_requests(queue, 0, 0, 100))
        queues.get_response_path(queue, "a").write_text('{"answer": "yes"}')
    assert json.loads(future.result()) == {"answer": "yes"}
    assert ("Say yes." in outputs[0], "a.request.txt" in outputs[1], "INVALID JSON" in outputs[2]) == (True,) * 3
    (tmp_path / queues.FINISHED_NAME).touch()
    assert queues.wait_for_requests(queue, 0, 0, 100).startswith("RUN FINISHED")


def test_simulated_responders_run_record_replay_and_review(tmp_path, monkeypatch):
    simulation, format_request = Simulation(QUESTION_RESPONDERS), relay_server._format_request

    def format_and_respond(call, sheet_paths):
        queue = tmp_path / "queues" / relay_server.get_queue_name(call)
        queues.get_response_path(queue, relay_server.compute_request_id(call)).write_text(json.dumps(simulation(call)))
        return format_request(call, sheet_paths)

    monkeypatch.setattr(relay_server, "_format_request", format_and_respond)
    video_path, recording_path = render_story(tmp_path / "farm.mp4", FARM), tmp_path / "recording.json"
    with ModelServer(simulation) as audio_server:
        for name, value in audio_server.env.items():
            monkeypatch.setenv(name, value)
        audio_models = {"preset": "gemini"}
        figures = run_recipe(tmp_path, [video_path], audio_models, recording_path, [video_path])
    assert (figures["annotated"], figures["failures"]) == (1, []), figures["stopped"]
    assert set(figures["requests"]) == set(queues.QUEUE_NAMES)

    def read_requests(name):
        return "".join(path.read_text() for path in (tmp_path / "queues" / name).glob("*.request.txt"))

    audio_text, visual_text = read_requests("solver-audio"), read_requests("solver-visual")
    assert ("[speech1]" in audio_text, "[speech1]" in visual_text, "[entity1]" in audio_text) == (True, False, False)
    assert "sheet1.png" in read_requests("perception")
    assert_replay_matches(json.loads(recording_path.read_text())["farm.mp4"], video_path, tmp_path / "replay")

    assert shot_review.write_packets(tmp_path / "project", tmp_path / "shots", 2, 0) == 2
    assert (tmp_path / "shots/shots.md").read_text().count(".png") == len(list((tmp_path / "shots").glob("*.png"))) == 2

    review = tmp_path / "review"
    assert write_packets(tmp_path / "project", review, [], 2, 0) == 2
    assert "Reference answer" not in (review / "blind.md").read_text()
    assert (review / "evidence" / "video1.md").read_text().count("Reference answer") == 2
    (review / "blind.json").write_text(json.dumps({"1": "A", "2": "A"}))
    (review / "verdicts.json").write_text(json.dumps({"1": {"verdict": "pass"}}))
    with pytest.raises(ValueError, match="for questions 2"):
        score_verdicts(review)
    (review / "verdicts.json").write_text(json.dumps({"1": {"verdict": "pass"}, "2": {"verdict": "ambiguous"}}))
    assert score_verdicts(review)["pass"] == 0.5
