"""The directory of a training run: its settings, its checkpoints and the final model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from avdc_schema.errors import UsageError
from avdc_schema.support.atomic_write import replace_atomically
from avhub.training.presets import BASE_MODEL

_IMPLICIT_SETTINGS = {"frame_selection": "midpoint"}
"""The values of the keys that the `avhub_run.json` of release 0.1.0 lacks."""


@dataclass(frozen=True)
class RunDirectory:
    path: Path

    @property
    def final_model_path(self) -> Path:
        return self.path / "final"

    @property
    def is_started(self) -> bool:
        """Whether the run has saved a checkpoint or its final model."""
        return self.final_model_path.exists() or any(self.path.glob(f"checkpoint-*/{get_position_file_name(0)}"))

    @property
    def _settings_path(self) -> Path:
        return self.path / "avhub_run.json"

    def check_settings(self, settings: dict[str, Any]) -> None:
        """Raise `UsageError` if the directory contains unrelated files, or a started run with different `settings`."""
        if not self._settings_path.is_file():
            if self.path.exists() and (
                not self.path.is_dir() or any(path.suffix != ".partial" for path in self.path.iterdir())
            ):
                raise UsageError(f"{self.path} is not a run directory. Set --out to an empty or new directory.")
        elif self.is_started:
            saved = _IMPLICIT_SETTINGS | from_json(self._settings_path.read_bytes())
            current = from_json(to_json(settings))
            if differences := [
                f"{name} was {saved.get(name)}, is {current[name]}"
                for name in current
                if saved.get(name) != current[name]
            ]:
                raise UsageError(
                    f"{self.path} contains another run ({'; '.join(differences)}). Use those settings, or change --out."
                )

    def save_settings(self, settings: dict[str, Any]) -> None:
        with replace_atomically(self._settings_path) as temporary_path:
            temporary_path.write_bytes(to_json(settings, indent=2))

    def find_last_checkpoint(self, world_size: int) -> Path | None:
        """Return the latest checkpoint that has the data positions of all `world_size` ranks, or None.

        The positions are written last.
        """
        complete_checkpoints = [
            directory
            for directory in self.path.glob("checkpoint-*")
            if directory.name.removeprefix("checkpoint-").isdigit()
            and all((directory / get_position_file_name(rank)).is_file() for rank in range(world_size))
        ]
        return max(
            complete_checkpoints, key=lambda directory: int(directory.name.removeprefix("checkpoint-")), default=None
        )


def resolve_initial_model(model: str | Path | None, previous_stage: RunDirectory) -> str:
    """Return the absolute path or Hub name of `model`, else of the `previous_stage` result, else `BASE_MODEL`."""
    if model is None and not previous_stage.final_model_path.exists():
        if previous_stage.path.exists():
            raise UsageError(
                f"{previous_stage.path} is not finished. Finish it, or set the initial model with --model."
            )
        return BASE_MODEL
    path = Path(model or previous_stage.final_model_path).expanduser()
    return str(path.resolve() if path.exists() else model)


def get_position_file_name(rank: int) -> str:
    return f"data_position_{rank}.pt"
