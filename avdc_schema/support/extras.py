"""Checks early that an optional extra is installed."""

import sys
from importlib.util import find_spec

from avdc_schema.errors import MissingExtraError

_PYTHON_314_PACKAGES_BY_EXTRA = {"local": "onnxruntime", "ray": "ray"}
"""The dependency of each extra that has no build for Python 3.15."""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise `MissingExtraError` with the install command if any of `modules` is missing, without importing them."""
    missing_modules = [module for module in modules if find_spec(module) is None]
    if not missing_modules:
        return
    message = f"{purpose} needs the '{extra}' extra ({', '.join(missing_modules)} not installed). "
    if sys.version_info >= (3, 15) and (package := _PYTHON_314_PACKAGES_BY_EXTRA.get(extra)):
        message += f"{package} has no build for Python 3.15, so first create and activate a Python 3.14 environment. "
    raise MissingExtraError(f'{message}In your avhub checkout, run: pip install ".[{extra}]"')
