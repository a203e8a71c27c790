"""Sends one small test request for each role, through the same code as an annotation run."""

import uuid
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ConfigDict

from avdc_media.audio import encode_audio
from avdc_media.scan import scan_video
from avdc_media.types import AUDIO_NAME, PROXY_NAME, SAMPLE_RATE
from avdc_schema.errors import AvhubError
from avdc_schema.support.extras import require_extra
from avhub.concurrency import run_sync
from avhub.project.project import Project
from avhub.project.settings import Settings
from avhub.runtime import open_run_context
from generation.chat.providers.base import require_modalities
from generation.chat.providers.hf import read_checkpoint_config
from generation.chat.session import ChatSession
from generation.chat.types import Modality, Request
from generation.context import REQUIRED_MODALITIES
from generation.local.registry import LOCAL_PROVIDERS, BuiltInFactory, create_local_model
from generation.runtime import AudioInput, RunContext, VisualInput
from generation.settings import COMPOSE, Role

_CLIP_SECONDS = 2
_VIDEO_ID = "doctor"


@dataclass(frozen=True)
class RoleCheck:
    """The result of checking one model in one role."""

    role: str
    model: str
    ok: bool
    message: str
    """The capability that was confirmed, or the error message."""


class CheckupResponse(BaseModel):
    model_config = ConfigDict(title="Checkup")

    answer: str


def check_roles(project: Project, settings: Settings) -> list[RoleCheck]:
    """Return a check result for each model of each role in `settings`."""
    with open_run_context(project) as run:
        visual, audio = _create_test_clip(run)
        return run_sync(_RoleChecker(project, settings, run, visual, audio).check_all_roles())


@dataclass(frozen=True)
class _RoleChecker:
    project: Project
    settings: Settings
    run: RunContext
    visual: VisualInput
    audio: AudioInput

    async def check_all_roles(self) -> list[RoleCheck]:
        checks = []
        for role, names in self.settings.get_role_models().items():
            for name in names:
                try:
                    checks.append(RoleCheck(role, name, True, await self._check_model(role, name)))
                except AvhubError as error:
                    checks.append(RoleCheck(role, name, False, str(error)))
        return checks

    async def _check_model(self, role: Role, name: str) -> str:
        if name == COMPOSE:
            return "needs no model"
        if create_local_model(role, name):
            if not isinstance(LOCAL_PROVIDERS[name.partition(":")[0]].factory, BuiltInFactory):
                return "registered by a plugin (not loaded by this check)"
            require_extra("local", "Running models on this machine", "torch", "transformers")
            read_checkpoint_config(f"hf:{name.partition(':')[2]}")
            return "found; runs on this machine (not loaded by this check)"
        require_modalities(name, self.settings.services, REQUIRED_MODALITIES[role], f"The {role}")
        return await self._send_test_request(name, REQUIRED_MODALITIES[role])

    async def _send_test_request(self, name: str, modalities: frozenset[Modality]) -> str:
        services = self.settings.services
        # Avoid the batch tier and long retries, because the user is waiting for the result.
        fail_fast_settings = services.replace(
            attempts=2, repairs=1, patience=10, gemini=services.gemini.replace(tier="standard")
        )
        has_visual = "picture" in modalities
        question = (
            "What colour is the picture?" if has_visual else "What is the sound?" if modalities else "Name any colour."
        )
        request = Request(
            stage="doctor",
            video_id=f"{_VIDEO_ID}-{uuid.uuid4().hex}",
            visual=self.visual if has_visual else None,
            audio=self.audio if "sound" in modalities else None,
            task=f"{question} Answer in one English word.",
            response_type=CheckupResponse,
            max_output_tokens=100,
        )
        try:
            async with ChatSession(
                fail_fast_settings, self.run, self.project.calls, self.settings.budget.max_cost
            ) as session:
                answer = (await session.get_client(name).generate_response(request)).answer
        finally:
            self.project.results.delete_video_results(request.video_id)
        if has_visual and "red" not in answer.lower():
            return f'answers, but calls a red picture "{answer[:40]}": check that the server passes pictures on'
        return f"answers, given {' and '.join(sorted(modalities)) or 'text'}"


def _create_test_clip(run: RunContext) -> tuple[VisualInput, AudioInput]:
    """Write a red video and an 880 Hz tone to the scratch directory. Codecs run in a worker, for its stall timeout."""
    directory, side_pixels = run.scratch_directory, 224
    frame = b"FRAME\n" + b"".join(bytes([level]) * side_pixels * side_pixels for level in (81, 90, 240))
    (directory / "red.y4m").write_bytes(
        f"YUV4MPEG2 W{side_pixels} H{side_pixels} F1:1 C444\n".encode() + frame * _CLIP_SECONDS
    )
    run.workers.submit(scan_video, directory / "red.y4m", directory).result()
    tone = 0.3 * np.sin(2 * np.pi * 880 * np.arange(_CLIP_SECONDS * SAMPLE_RATE) / SAMPLE_RATE)
    (directory / AUDIO_NAME).write_bytes(run.workers.submit(encode_audio, tone.astype(np.float32), "flac").result())
    visual = VisualInput(_VIDEO_ID, directory / PROXY_NAME, _CLIP_SECONDS, ())
    return visual, AudioInput(_VIDEO_ID, directory / AUDIO_NAME, _CLIP_SECONDS)
