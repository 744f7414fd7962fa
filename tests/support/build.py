"""Which Triton the tests run on. Tests may go by its version; the library may not."""

import importlib.util
import os
from importlib import metadata

from packaging.version import Version

REVIEWED = ("3.0", "3.1", "3.2", "3.3", "3.4", "3.5", "3.6", "3.7", "3.8", "3.9", "fb")


def _installed():
    if (spec := importlib.util.find_spec("triton")) is None:
        return None, None
    site = spec.submodule_search_locations[0].removesuffix("triton")
    names = ("fbtriton", "tokenspeed-triton", "triton")
    found = next(each for name in names for each in metadata.distributions(name=name, path=[site]))
    return found.metadata["Name"], found.version


DISTRIBUTION, VERSION = _installed()
RELEASE = Version(VERSION).release[:2] if VERSION else None
# A snapshot of main is held to the values of the release that it follows, except where a test says otherwise.
IS_SNAPSHOT = DISTRIBUTION == "tokenspeed-triton"
BUILD = "fb" if DISTRIBUTION == "fbtriton" else RELEASE and "{}.{}".format(*RELEASE)


def since(major, minor):
    return RELEASE is not None and (major, minor) <= RELEASE


LACKS_BLOCK_POINTERS = since(3, 9) and not IS_SNAPSHOT  # the fork that publishes the snapshots has kept them


def can_target(target):
    return since(*{"sm_100": (3, 3), "sm_120": (3, 3), "gfx950": (3, 2), "gfx1250": (3, 6)}.get(target, (3, 0)))


TARGETS = [t for t in ("sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "gfx942", "gfx950") if can_target(t)]


def seeds(count):
    """Seeds for random walks. Each build draws others, so the matrix covers many. `TEST_WALKS` sets another count."""
    count = int(os.environ.get("TEST_WALKS", count))
    first = count * (REVIEWED.index(BUILD) if BUILD in REVIEWED else len(REVIEWED))
    return range(first, first + count)
