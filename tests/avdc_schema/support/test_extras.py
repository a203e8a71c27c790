"""The error for a missing extra gives an install command that works on the running Python."""

from types import SimpleNamespace

import pytest

from avdc_schema.errors import MissingExtraError
from avdc_schema.support import extras


@pytest.mark.parametrize(
    ("version", "extra", "needs_other_python"),
    [((3, 14), "local", False), ((3, 15), "local", True), ((3, 15), "ray", True), ((3, 15), "review", False)],
)
def test_error_names_python_314_only_if_the_extra_cannot_be_installed(monkeypatch, version, extra, needs_other_python):
    monkeypatch.setattr(extras, "sys", SimpleNamespace(version_info=version))
    with pytest.raises(
        MissingExtraError, match=rf'\(absent_module not installed\).*pip install "\.\[{extra}\]"'
    ) as error:
        extras.require_extra(extra, "This", "json", "absent_module")
    assert ("Python 3.14 environment" in str(error.value)) == needs_other_python
