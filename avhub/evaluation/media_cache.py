"""Cache of the proxies and audio tracks of benchmark clips.

The files come from the annotation's decoding pass and are stored under `.avhub/evaluation`, so evaluating another
model or checkpoint downloads and decodes nothing.
"""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from avdc_media.types import AUDIO_NAME, PROXY_NAME
from avdc_schema.dataset_reader import read_video, require_media
from avdc_schema.errors import InputError
from avhub.evaluation.audio_clips import convert_audio_files
from avhub.evaluation.benchmark import AudioFiles, Clip, PackedVideo
from avhub.file_identity import get_media_directory
from avhub.media_jobs.scan import scan_file
from generation.runtime import AudioInput, RunContext, Video, VisualInput, run_in_executor

_MAX_CONCURRENT_DOWNLOADS = 4


def require_videos(clips: Iterable[Clip]) -> None:
    """Raise `InputError` if a media file of `clips` is missing, since a score on a subset is not comparable.

    Raise `DatasetError` if their dataset has links instead of videos.
    """
    paths: dict[Path, None] = {}
    for source in (clip.source for clip in clips):
        if isinstance(source, PackedVideo):
            require_media(source.reader)
        else:
            paths |= dict.fromkeys(source.paths if isinstance(source, AudioFiles) else [source])
    if missing_paths := [path for path in paths if not path.is_file()]:
        raise InputError(
            f"{len(missing_paths):,} of {len(paths):,} media files are missing, such as {missing_paths[0]}. "
            "Download them, or pass the benchmark directory with --videos."
        )


@dataclass(frozen=True)
class BenchmarkMediaCache:
    context: RunContext
    directory: Path
    _download_semaphore: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MAX_CONCURRENT_DOWNLOADS))

    async def load_video(self, clip: Clip) -> Video:
        if isinstance(clip.source, Path):
            content_id, duration = await self._scan_file(clip.source)
        elif isinstance(clip.source, AudioFiles):
            content_id, duration = await run_in_executor(
                self.context.workers, convert_audio_files, self.directory, clip.source
            )
        else:
            content_id, duration = await self._scan_packed_video(clip.source)
        # The prefix excludes these calls from the calibration of `estimate`.
        video_id, media_directory = f"eval-{content_id}", get_media_directory(self.directory, content_id)
        audio = (
            AudioInput(video_id, media_directory / AUDIO_NAME, duration)
            if (media_directory / AUDIO_NAME).exists()
            else None
        )
        return Video(
            video_id, duration, "test", VisualInput(video_id, media_directory / PROXY_NAME, duration, ()), audio
        )

    async def _scan_packed_video(self, packed: PackedVideo) -> tuple[str, float]:
        row = packed.row
        content_id = row.sha256[:16]
        if not (content_id.isalnum() and (get_media_directory(self.directory, content_id) / PROXY_NAME).exists()):
            async with self._download_semaphore:
                content = await asyncio.to_thread(read_video, packed.reader, row)
                temporary_path = self.context.scratch_directory / f"{content_id}-{id(packed)}.mp4"
                try:
                    temporary_path.write_bytes(content)
                    await self._scan_file(temporary_path)
                finally:
                    temporary_path.unlink(missing_ok=True)
        return content_id, row.duration

    async def _scan_file(self, path: Path) -> tuple[str, float]:
        result = await run_in_executor(
            self.context.workers, scan_file, self.directory, self.context.scratch_directory, path.resolve()
        )
        return result.file.video_id, result.scan.duration
