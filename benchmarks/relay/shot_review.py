"""Writes a seeded sample of a project's shot sentences for review, each with frames from its time span."""

import random

import numpy as np

from avdc_media.proxy import read_proxy
from avdc_media.types import PROXY_NAME
from avhub.project.project import open_project
from benchmarks.relay.contact_sheets import write_contact_sheets
from generation.local.vision.frames import get_integer_seconds

_MAX_FRAME_COUNT = 4
_INSTRUCTIONS = """View the frames of each sentence, and give the sentence one label. Be strict.

- `right`: everything that it states is true of most of the frames.
- `partly_wrong`: its main subject is in the frames, but a detail, an action or the setting is false.
- `invented`: its main subject is not in the frames.

Write one JSON object, such as {{"1": "right", "2": "invented"}}, to {path}."""


def write_packets(project_directory, output_directory, count, seed):
    """Write `shots.md` and a contact sheet for each of at most `count` shots. Return the sample size."""
    output_directory.mkdir(parents=True)
    with open_project(project_directory, read_only=True) as project:
        shots = [
            (project.get_media_directory(video.id) / PROXY_NAME, shot)
            for video in project.videos.iter_by_state("annotated")
            for shot in project.annotations.get(video.id).shots
        ]
    sample = random.Random(seed).sample(shots, min(count, len(shots)))
    sections = [_INSTRUCTIONS.format(path=output_directory / "labels.json")]
    for number, (proxy_path, shot) in enumerate(sample, 1):
        seconds = get_integer_seconds((shot.start, shot.end)) or [int(shot.start)]
        times = sorted(set(np.linspace(seconds[0], seconds[-1], _MAX_FRAME_COUNT).round().tolist()))
        (image_path,) = write_contact_sheets(read_proxy(proxy_path, times), times, output_directory / f"shot{number}")
        sections.append(f"{number}. {shot.text}\n{image_path}")
    (output_directory / "shots.md").write_text("\n\n".join(sections) + "\n", encoding="utf-8")
    return len(sample)
