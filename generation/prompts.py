"""Renders prompts from the Jinja template `NAME.j2` beside each stage, or from its override in `prompts/`.

Responses are cached by prompt text, so editing a template invalidates only the requests that use it.
"""

from collections.abc import Callable
from difflib import get_close_matches
from functools import cache, lru_cache
from pathlib import Path

from jinja2 import FunctionLoader, StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment
from pydantic import BaseModel

from avdc_schema.errors import InputError, RunStoppedError, UsageError
from avdc_schema.support.hashing import compute_digest
from avdc_schema.support.text_io import read_text
from avdc_schema.timestamps import format_timestamp
from generation.runtime import RunContext
from generation.timeline.rendering import quote_text, wrap_untrusted

_QUESTIONS_DIRECTORY = Path(__file__).parent / "questions"
_PYDANTIC_ATTRIBUTES = frozenset(dir(BaseModel)) - {"model_dump", "model_dump_json", "dict", "json"}


def render_prompt(run: RunContext, name: str, /, **values: object) -> str:
    """Render the template `name` with `values`. Raises `RunStoppedError` if rendering fails."""
    try:
        return _get_environment(run.prompts_directory).get_template(f"{name}.j2").render(values).strip()
    except (TemplateError, TypeError, ValueError, ArithmeticError) as error:
        # The error would recur for every video, so stop the run.
        raise RunStoppedError(
            f"{_resolve_template_path(run.prompts_directory, name)}: {error}. Fix the template, or delete it to "
            f"use the built-in prompt. Available variables: {', '.join(values) or 'no values'}."
        ) from error


def compute_prompt_version(prompts_directory: Path, *names: str) -> str:
    """Return a digest of the source of the templates `names`, including overrides."""
    return compute_digest([_read_template(prompts_directory, name) for name in names])[:12]


@cache
def list_built_in_prompts() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.rglob("*.j2"))}


def list_question_prompts() -> list[str]:
    return [name for name, path in list_built_in_prompts().items() if path.is_relative_to(_QUESTIONS_DIRECTORY)]


def check_overrides(prompts_directory: Path) -> None:
    """Raise `UsageError` if an override in `prompts_directory` has a syntax error or matches no built-in name."""
    built_in_names = [path.name for path in list_built_in_prompts().values()]
    for path in sorted(prompts_directory.glob("[!.]*")):
        if path.name in built_in_names:
            try:
                _get_environment(prompts_directory).get_template(path.name)
            except TemplateError as error:
                raise UsageError(f"{path} line {getattr(error, 'lineno', 1)}: {error}. Fix or delete it.") from error
        elif path.suffix.lower() == ".j2" or (
            path.suffix == ".txt" and f"{path.name.split('.')[0]}.j2" in built_in_names
        ):
            (closest_name,) = get_close_matches(path.name.lower(), built_in_names, n=1, cutoff=0)
            raise UsageError(
                f"{path}: no prompt has this name. Rename it (to {closest_name}?) or move it out of the directory."
            )


def _resolve_template_path(prompts_directory: Path, name: str) -> Path:
    override = prompts_directory / f"{name}.j2"
    return override if override.is_file() else list_built_in_prompts()[name]


def _read_template(prompts_directory: Path, name: str) -> str:
    path = _resolve_template_path(prompts_directory, name)
    return _read_built_in_template(path) if path is list_built_in_prompts()[name] else _read_template_file(path)


def _read_template_file(path: Path) -> str:
    try:
        text = read_text(path, str(path))
    except InputError as error:
        raise UsageError(str(error)) from error
    if not text.strip():
        raise UsageError(f"{path}: is empty. Write the prompt, or delete the file to use the built-in one.")
    return text.strip()


_read_built_in_template = cache(_read_template_file)


class _PromptSandbox(SandboxedEnvironment):
    """A sandbox for untrusted templates, such as those of a dataset.

    Jinja's default sandbox allows calls to Pydantic's `parse_raw`, which can unpickle.
    """

    def is_safe_attribute(self, obj: object, attr: str, value: object) -> bool:
        is_pydantic_method = isinstance(obj, BaseModel) and attr in _PYDANTIC_ATTRIBUTES
        return not (is_pydantic_method or isinstance(obj, Path)) and super().is_safe_attribute(obj, attr, value)


@lru_cache(maxsize=8)
def _get_environment(prompts_directory: Path) -> SandboxedEnvironment:
    def load_template(file_name: str) -> tuple[str, None, Callable[[], bool]] | None:
        if (name := file_name.removesuffix(".j2")) not in list_built_in_prompts():
            return None
        source = _read_template(prompts_directory, name)
        return source + "\n", None, lambda: _read_template(prompts_directory, name) == source

    environment = _PromptSandbox(
        loader=FunctionLoader(load_template),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(clock=format_timestamp, fence=wrap_untrusted, quote=quote_text)
    return environment
