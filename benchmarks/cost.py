"""What annotating the reference video costs, counted by the loopback server that receives the real SDK's requests.

The models are simulated, so this measures what avhub sends and not what a model makes of it. Responses have the lengths
of the OmniVideo release: 30 utterances and 17,700 characters of description, which the authors render as a script of
21,400. The viewer adds a shot of about 80 characters every three seconds.
A frame counts 70 tokens, a second of audio 32, and four characters one; schemas and system text are counted,
and nothing is taken off for caching. The two listeners disagree, there is music, and the verifier passes the video in
its first round. Each figure comes from a fresh project and `avhub.annotate`.

- `script`: one listener, no verifier, no captions, no questions.
- `minimal`: the same with 40 unchecked OmniVideo questions, which is the output of the authors' code.
- `all_stages`: 40 questions with two listeners, the verifier, captions and all checks. No question is replaced.
- `default`: the `gemini` preset unchanged: all stages, 20 questions and one replacement round.
- `authors`: not measured in this run. `benchmarks.authors_cost` derives it at the same token rates.

`in_flight` is the mean number of calls that the server holds, each for one second or for three, over the middle half of
a run on many small videos: of 8 s for `script`, and of 120 s with the response lengths above for `default`.
The server shares the cores, and decodes all media that it is sent.
`driver_cpu_ms_per_call` is the CPU time of the driver process in that run, after its imports, divided by the calls. It
includes the uploads and all work between calls, but not the workers that cut the media.
"""

import os
import random
import time
from collections import Counter
from contextlib import contextmanager
from itertools import cycle
from multiprocessing import Pipe, get_context
from statistics import fmean
from unittest.mock import patch

import avhub
from avdc_schema.timestamps import format_timestamp
from avhub.project.project import open_project
from benchmarks.authors_cost import compute_authors_cost
from benchmarks.videos import get_concatenated_video, get_reference_video
from generation.questions.tasks import load_built_in_tasks
from tests.support.model_server import ModelServer
from tests.support.simulation import questions
from tests.support.simulation.models import Simulation
from tests.support.simulation.world import ENTITIES, MAN, SOURCES, WOMAN, make_random_story, render_story

AVDC_TASKS = ("temporal", "spatial", "causal", "cross_modal")
DEFAULT_SETTINGS = '[dataset]\nsplits = {train = 1}\n[models]\npreset = "gemini"\n'
AUTHORS_SETTINGS = (
    DEFAULT_SETTINGS + 'listeners = ["gemini:gemini-3.8-flash"]\nverifier = "none"\n[outputs]\ncaptions = false\n'
)
FORTY_QUESTIONS = "[questions]\nper_video = 40\nopen_share = 0.5\nreplacement_rounds = 0\n"
SCRIPT_SETTINGS = AUTHORS_SETTINGS + "[questions]\nper_video = 0\n"

_DESCRIPTION_CHARACTERS_PER_SECOND = 17_700 / 120
_SHOT_SECONDS = 3


def make_text(character_count, seed):
    """Return sentences of random words."""
    rng, text = random.Random(seed), ""
    while len(text) < character_count:
        text += f"{questions.pad_text('Then', 14, rng)}. "
    return f"{text[: character_count - 1].strip(' .')}."


class FixedLengthSimulation(Simulation):
    """Returns the same content for any video, with the text lengths of the OmniVideo release."""

    def __init__(self, two_listeners):
        super().__init__(questions.QUESTION_RESPONDERS)
        self.two_listeners = two_listeners

    def decode_speech(self, call):
        starts = range(0, int(call.seconds) - 2, 4)
        return [(start + 0.5, start + 3, make_text(70, start), (WOMAN, MAN)[start % 8 // 4]) for start in starts]

    def decode_sounds(self, call):
        events = zip(range(2, int(call.seconds) - 5, 10), cycle(SOURCES.items()))
        return [(start, start + 5, name, source) for start, (name, source) in events]

    def respond_to_listening(self, call):
        sounds = super().respond_to_listening(call)["sounds"]
        return (
            {"sounds": sounds[2:] if "lite" in call.model else sounds[:-2]}
            if self.two_listeners
            else {"sounds": sounds}
        )

    def decode_frames(self, call, start, end):
        return [], list(ENTITIES)[int(start) % 3 :][:3]

    def describe_segment(self, call, segment):
        names, seed = self.decode_frames(call, segment.start, segment.end)[1], int(segment.start)
        text = f"The {' and the '.join(names)} are in view. "
        text += make_text(round(_DESCRIPTION_CHARACTERS_PER_SECOND * (segment.end - segment.start)) - len(text), seed)
        events = [f"{name} {make_text(30, seed + index).lower()}" for index, name in enumerate(names)]
        return {"id": segment.id, "entities": names, "description": text, "events": events}

    def describe_shots(self, call, segment):
        names = self.decode_frames(call, segment.start, segment.end)[1]
        starts = range(round(segment.start), max(round(segment.end), round(segment.start) + 1), _SHOT_SECONDS)
        return [
            {
                "start": format_timestamp(max(start, segment.start)),
                "end": format_timestamp(min(start + _SHOT_SECONDS, segment.end)),
                "text": f"The {name} {make_text(60, start).lower()}",
                "entities": [name, names[0]],
            }
            for start, name in zip(starts, cycle(names))
        ]

    def describe_entity(self, name):
        return {**super().describe_entity(name), "description": make_text(115, len(name))}

    def respond_to_verdict(self, call):
        return {"problems": [], "score": 5}

    def respond_to_audit(self, call):
        return {"findings": []}


def run_benchmark(scratch, quick):
    video = get_concatenated_video(40, (640, 360)) if quick else get_reference_video()
    omnivideo = [name for name in load_built_in_tasks() if name not in AVDC_TASKS]
    minimal_settings = f"{AUTHORS_SETTINGS}{FORTY_QUESTIONS}checks = []\ntasks = {omnivideo}\n"
    short_stories = [make_random_story(seed) for seed in range(100 if quick else 320)]
    long_stories = [make_random_story(seed, seconds=120) for seed in range(6 if quick else 20)]
    return {
        "models": "simulated",
        "script": _measure_usage(scratch / "script", video, SCRIPT_SETTINGS),
        "minimal": _measure_usage(scratch / "minimal", video, minimal_settings),
        "all_stages": _measure_usage(
            scratch / "all_stages", video, DEFAULT_SETTINGS + FORTY_QUESTIONS, two_listeners=True
        ),
        "default": _measure_usage(scratch / "default", video, DEFAULT_SETTINGS, two_listeners=True),
        "authors": compute_authors_cost(),
        "in_flight": {
            **{
                f"script, {latency} s": _measure_concurrency(
                    scratch / f"script{latency}", SCRIPT_SETTINGS, short_stories, Simulation(), latency
                )
                for latency in (1, 3)
            },
            "default, 1 s": _measure_concurrency(
                scratch / "default1", DEFAULT_SETTINGS, long_stories, FixedLengthSimulation(two_listeners=True), 1
            ),
        },
    }


def _measure_usage(project, video, settings, two_listeners=False):
    _create_project(project, video, settings)
    with ModelServer(FixedLengthSimulation(two_listeners)) as server:
        _annotate_project(project, server.env)
    assert not server.violations, server.violations
    tokens_by_response = Counter()
    for call in server.calls:
        tokens_by_response[call.title] += call.input_tokens
    with open_project(project) as instance:
        (row,) = instance.videos.iter_by_state("annotated")
        question_count = len(instance.annotations.get(row.id).questions)
    return {
        "calls": len(server.calls),
        "input_tokens": server.input_tokens,
        "output_tokens": server.output_tokens,
        "dollars": round(server.cost_usd, 4),
        "bytes": server.bytes_received,
        "questions": question_count,
        "input_tokens_by_reply": dict(tokens_by_response),
    }


def _measure_concurrency(project, settings, stories, responder, latency):
    for index, story in enumerate(stories):
        render_story(project / "videos" / f"{index}.mp4", story)
    _create_project(project, project / "videos", settings)
    with run_server_process(responder, latency) as (env, figures):
        start_time = time.process_time()
        _annotate_project(project, env)
        cpu_seconds = time.process_time() - start_time
    return figures | {"driver_cpu_ms_per_call": round(1000 * cpu_seconds / figures["calls"], 1)}


@contextmanager
def run_server_process(responder, latency=0):
    """Yield the environment of a server in a separate process, and a dict that receives its figures on exit.

    The server's threads therefore do not contend for the driver's GIL or count in its CPU time.
    """
    driver_connection, server_connection = Pipe()
    server = get_context("spawn").Process(target=_run_server, args=(server_connection, responder, latency), daemon=True)
    server.start()
    figures = {}
    yield driver_connection.recv(), figures
    driver_connection.send("done")
    figures |= driver_connection.recv()
    server.join()


def _run_server(driver, responder, latency):
    with ModelServer(responder, latency=latency) as server:
        driver.send(server.env)
        in_flight_counts = []
        while not driver.poll(0.05):
            in_flight_counts.append(server.in_flight)
    assert not server.violations, server.violations
    middle_counts = in_flight_counts[len(in_flight_counts) // 4 : 3 * len(in_flight_counts) // 4]
    driver.send({"calls": len(server.calls), "mean": round(fmean(middle_counts), 1), "peak": server.peak_in_flight})


def _create_project(project, source, settings):
    project.mkdir(exist_ok=True)
    (project / "avhub.toml").write_text(settings)
    avhub.add(source, project=project)


def _annotate_project(project, env):
    with patch.dict(os.environ, env):
        result = avhub.annotate(project, max_cost=100)
    assert not result.failures, result.failures
