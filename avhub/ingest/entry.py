"""One input path or URL, with the fields of its manifest row."""

from dataclasses import dataclass, field

from pydantic import JsonValue

from avdc_schema import Split
from avhub.file_identity import is_url, to_display_path
from avhub.media_jobs.download import get_public_url, redact_url
from avhub.media_jobs.split import InputPart
from avhub.media_jobs.video_page import VideoPage


@dataclass(frozen=True, slots=True, kw_only=True)
class InputEntry:
    location: str
    """An absolute path or a URL."""
    origin: str
    """The file, directory or manifest that listed this input."""
    problem: str | None = None
    """A complete error message, including the location, if discovery found the input unreadable."""
    id: str | None = None
    url: str | None = None
    license: str | None = None
    split: Split | None = None
    group: str | None = None
    columns: dict[str, JsonValue] | None = field(default=None, hash=False)
    """The row's cells except the path, by normalized column name. None if the input is not from a manifest."""
    other_groups: tuple[str, ...] = ()
    """The groups that earlier rows of the same manifest assign to this file."""
    page: VideoPage | None = field(default=None, hash=False)
    """The content of the `.info.json` next to the file."""
    part: InputPart = field(default_factory=InputPart)
    """The archive member and the time range of `location` that is the video."""
    may_be_precut: bool = False
    """Whether the range may refer to an original video, from which the file is already cut."""
    key: str = field(init=False, compare=False, repr=False)
    """The unique key of the input, without credentials."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", redact_url(self.location) + self.part.suffix)

    @property
    def public_url(self) -> str | None:
        """The URL from which the video can be downloaded again. An archive's URL is not that of its members."""
        return get_public_url(self.location) if is_url(self.location) and not self.part.member else None

    @property
    def display_location(self) -> str:
        return to_display_path(self.key)

    @property
    def group_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (*self.other_groups, self.group))))
