import re

import pytest
from packaging.version import Version

import tritoncompat as tc
from tests.support import build
from tests.support.environments import Environment
from tests.support.processes import script

pytestmark = pytest.mark.skipif(not build.BUILD, reason="needs Triton")

ASK = """
    import sys, tritoncompat as tc
    try:
        print(tc.triton_version(), "triton" in sys.modules)
    except tc.UnsupportedError as error:
        print(error)
"""


def test_it_is_the_installed_builds_before_and_after_the_import(tmp_path):
    import triton  # noqa: F401

    found = tc.triton_version()
    assert script(tmp_path, ASK) == [str(found), "False"]
    assert found.release[:2] == build.RELEASE
    assert build.IS_SNAPSHOT or Version(found.public) == Version(build.VERSION)


@pytest.mark.once
def test_a_local_build_whose_metadata_is_another_versions(tmp_path):
    environment = Environment(tmp_path).with_triton()
    file = environment.site / "triton/__init__.py"
    original = file.read_text()

    def version_for(expression):
        file.write_text(re.sub(r"(?m)^__version__ = .*", f"__version__ = {expression}", original))
        return " ".join(environment.script(ASK))

    assert version_for("'3.12.0+git1a2b3c'") == "3.12.0+git1a2b3c False"
    assert version_for("'3.2.0-rocm6.4'") == "3.2.0+rocm6.4 False"
    assert version_for("'.'.join('417')") == "4.1.7 True"
    assert version_for("'3.1.0'\n__version__ += '.dev5'") == "3.1.0.dev5 True"
    assert "gives 'unknown' as its version" in version_for("'unknown'")
