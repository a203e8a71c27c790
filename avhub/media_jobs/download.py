"""Downloads URLs, and removes credentials from them."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit, urlunsplit

from avdc_schema.errors import InputError
from avhub.file_identity import is_url

MAX_DOWNLOAD_BYTES = 200 * 10**9
TIMEOUT_SECONDS = 60
UNAVAILABLE_STATUSES = (404, 410, 451)

# An allowlist of query parameters, because signature parameter names differ between services.
_PUBLIC_PARAMETERS = {"v", "id", "video_id", "vid", "bvid", "curid", "title", "list", "p", "t", "start", "end"}
_LOCAL_SCHEMES = {"file", "local", "memory"}


class VideoUnavailableError(InputError):
    """A permanent error: the video is removed, private or restricted, or the page contains no video."""


class WebPageError(InputError):
    """The response to a URL is an HTML page instead of a media file."""


def get_public_url(url: str) -> str | None:
    """Return `url` without credentials or signatures, or None if it is invalid or names a local file."""
    try:
        # In an fsspec chain such as zip://a.mp4::s3://bucket/all.zip, the last URL is the storage location.
        parts = urlsplit(url if is_http_url(url) else url.rpartition("::")[2])
    except ValueError:
        return None
    if not parts.netloc or not parts.scheme or parts.scheme in _LOCAL_SCHEMES:
        return None
    query = urlencode([(name, value) for name, value in parse_qsl(parts.query) if name in _PUBLIC_PARAMETERS])
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path.partition(";")[0], query, ""))


def redact_url(location: str) -> str:
    """Return the stored and displayed form of the path or URL `location`.

    A digest keeps different signed URLs distinct.
    """
    if not is_url(location):
        return location
    public_url = get_public_url(location) or f"{location.partition('://')[0]}://{get_file_name(location)}"
    return location if public_url == location else f"{public_url}#{hashlib.sha256(location.encode()).hexdigest()[:8]}"


def get_file_name(location: str) -> str:
    if not is_url(location):
        return os.path.basename(location.rstrip(os.sep))  # noqa: PTH119 - five times as fast
    path = location.partition("::")[0].partition("?")[0].partition("#")[0].partition(";")[0]
    return unquote(path).rstrip("/").rpartition("/")[2].rpartition("@")[2]


def is_http_url(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def download_url(url: str, destination: Path) -> None:
    with destination.open("wb") as output:
        (_download_http_url if is_http_url(url) else _download_fsspec_url)(url, output)


def list_remote_directory(url: str) -> list[str] | None:
    """Return the URLs of all files below a directory in a bucket or repo, or None if `url` is not a directory."""
    import fsspec

    if is_http_url(url):
        return None
    try:
        file_system, path = fsspec.url_to_fs(url)
        if not file_system.isdir(path):
            return None
        outer_url, separator, inner_url = url.partition("::")
        return [
            f"{outer_url.rstrip('/')}/{file_path[len(path) :].lstrip('/')}{separator}{inner_url}"
            for file_path in file_system.find(path)
        ]
    except Exception as error:
        raise _create_download_error(url, error) from error


def _download_http_url(url: str, output: IO[bytes]) -> None:
    import httpx2

    try:
        with httpx2.stream("GET", url, follow_redirects=True, timeout=TIMEOUT_SECONDS) as response:
            if response.is_error:
                error_type = VideoUnavailableError if response.status_code in UNAVAILABLE_STATUSES else InputError
                raise error_type(f"the server answered {response.status_code} {response.reason_phrase}")
            if response.headers.get("content-type", "").startswith("text/html"):
                raise WebPageError("the URL gives a web page, not a file. Give the address of the video file itself")
            _check_size(int(response.headers.get("content-length", 0)))
            for chunk in response.iter_bytes():
                output.write(chunk)
                _check_size(output.tell())
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise _create_download_error(url, error) from error


@contextmanager
def open_fsspec_url(url: str) -> Iterator[tuple[IO[bytes], int | None]]:
    """Yield the open file at `url`, and its size if the file system states one."""
    import fsspec

    try:
        file_system, path = fsspec.url_to_fs(url)
        size = file_system.size(path)
        content = file_system.open(path, "rb")
    except Exception as error:
        raise _create_download_error(url, error) from error
    with content:
        yield content, size


def _download_fsspec_url(url: str, output: IO[bytes]) -> None:
    with open_fsspec_url(url) as (content, size):
        _check_size(size or 0)
        shutil.copyfileobj(content, output)


def _check_size(size: int) -> None:
    if size > MAX_DOWNLOAD_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_DOWNLOAD_BYTES // 10**9} GB")


def _create_download_error(url: str, error: Exception) -> InputError:
    # Each fsspec back end has errors of its own, and some repeat the URL.
    reason = "not found" if isinstance(error, FileNotFoundError) else str(error).replace(url, redact_url(url))
    return InputError(f"cannot be fetched: {reason or type(error).__name__}")
