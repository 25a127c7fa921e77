"""The quick part of `make compat`: today's code against the record of the release.

If this fails, change the code and not the record. tests/project/test_formats.py does the same for
the samples of each stored format.
"""

import pytest

from tests.compat.breaks import assert_compatible
from tests.compat.record import QUICK_SECTIONS


@pytest.mark.slow
@pytest.mark.parametrize("section", QUICK_SECTIONS)
def test_todays_code_keeps_the_released_surface(section):
    assert_compatible(section)
