"""`python -m benchmarks.relay COMMAND`. Commands import their modules on use, so that `wait` starts quickly."""

import argparse
import json
from pathlib import Path

from benchmarks.relay.queues import wait_for_requests


def run_videos(options):
    from benchmarks.relay.planted_videos import build_videos, write_example_ground_truth
    from benchmarks.relay.runner import EXAMPLES_DIRECTORY, run_recipe

    paths = (
        build_videos(options.directory / "videos", options.subset, options.seed, options.count) if options.count else []
    )
    example_paths = sorted(EXAMPLES_DIRECTORY.glob("*.mp4")) if options.examples else []
    for path in example_paths:
        write_example_ground_truth(path, options.directory / "videos")
    if options.prepare_only:
        return "\n".join(map(str, paths))
    audio_models = {"listeners": options.listener} if options.listener else {}
    figures = run_recipe(options.directory, paths + example_paths, audio_models, options.record, example_paths)
    return json.dumps(figures)


def write_review_packets(options):
    from benchmarks.relay.review import write_packets

    count = write_packets(options.project, options.output_directory, options.truth, options.count, options.seed)
    return f"{count} questions. The reviewer starts with {options.output_directory / 'blind.md'}"


def write_shot_packets(options):
    from benchmarks.relay.shot_review import write_packets

    count = write_packets(options.project, options.output_directory, options.count, options.seed)
    return f"{count} shots. The reviewer starts with {options.output_directory / 'shots.md'}"


def score_review(options):
    from benchmarks.relay.review import score_verdicts

    return json.dumps(score_verdicts(options.directory), indent=1)


def wait_for_queue(options):
    return wait_for_requests(options.queue, options.timeout, options.settle_seconds, options.max_characters)


def build_parser():
    def resolve_path(text):
        return Path(text).resolve()

    def add_command(name, function, description, *path_names):
        command = commands.add_parser(name, help=description, description=description)
        command.set_defaults(function=function)
        for path_name in path_names:
            command.add_argument(path_name, type=resolve_path)
        return command.add_argument

    parser = argparse.ArgumentParser(prog="python -m benchmarks.relay")
    commands = parser.add_subparsers(required=True)
    add_option = add_command("run", run_videos, "build the videos and annotate them through the queues", "directory")
    add_option("--subset", choices=("tuning", "held-out"), default="tuning")
    add_option("--seed", type=int, default=0)
    add_option("--count", type=int, default=5, help="the number of videos to build")
    add_option("--examples", action=argparse.BooleanOptionalAction, default=True, help="add examples/videos")
    add_option("--listener", action="append", default=[], help="replaces the local preset's; repeatable")
    add_option("--record", type=resolve_path, help="save the exchange on examples/videos to this file, for replay")
    add_option("--prepare-only", action="store_true", help="only build the videos")
    add_option = add_command("wait", wait_for_queue, "block until a queue has requests, and print them", "queue")
    add_option("--timeout", type=float, default=540)
    add_option("--settle-seconds", type=float, default=3, help="how long to collect further requests")
    add_option("--max-characters", type=int, default=28_000, help="further requests are printed as paths")
    add_option = add_command("packets", write_review_packets, "write review packets", "project", "output_directory")
    add_option("--truth", type=resolve_path, action="append", default=[], help="a directory of built videos")
    add_option("--count", type=int, default=60)
    add_option("--seed", type=int, default=0)
    add_option = add_command("shots", write_shot_packets, "write shots to review", "project", "output_directory")
    add_option("--count", type=int, default=60)
    add_option("--seed", type=int, default=0)
    add_command("score", score_review, "score the verdicts in a directory of review packets", "directory")
    return parser


if __name__ == "__main__":
    arguments = build_parser().parse_args()
    print(arguments.function(arguments))
