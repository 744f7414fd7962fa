"""The `requires_triton` marker and the `triton_target` fixture. A run that uses neither probes nothing."""

from __future__ import annotations

from collections.abc import Sequence

import pytest

import tritoncompat as tc


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("tritoncompat").addoption(
        "--triton-target",
        action="append",
        default=[],
        metavar="T",
        help="a GPU for the triton_target fixture, such as sm_90 or gfx942; may be repeated (default: the live GPU)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "requires_triton(*features, emulated=False, target=None): skip unless this Triton has the features"
    )
    if config.getoption("triton_target"):
        try:
            _named_targets(config)
        except tc.TargetError as error:
            raise pytest.UsageError(f"--triton-target: {error}") from None


def pytest_report_header() -> str:
    from tritoncompat._base import packages
    from tritoncompat._triton import install

    found = install.locate()
    if found.problem:
        return f"tritoncompat: {found.problem}"
    owners = [f"{owner.metadata['Name']} {owner.version}" for owner in packages.triton_owners(found.path, quick=True)]
    return f"tritoncompat: {', '.join(owners) or 'Triton'} at {found.path}"


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "triton_target" in metafunc.fixturenames and (targets := _named_targets(metafunc.config)):
        marks = metafunc.definition.iter_markers("parametrize")
        if not any("triton_target" in _parametrized_names(mark) for mark in marks):
            metafunc.parametrize("triton_target", targets, ids=str, indirect=True)


def _parametrized_names(mark: pytest.Mark) -> list[str]:
    """Return the names in a `parametrize` mark, which are a list, or one string with commas."""
    names = mark.args[0] if mark.args else mark.kwargs.get("argnames", ())
    return [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]


@pytest.fixture
def triton_target(request: pytest.FixtureRequest) -> tc.Target:
    """Each --triton-target in turn, else the live GPU. It skips one that this Triton cannot compile for."""
    target = tc.Target.parse(request.param) if hasattr(request, "param") else _live_target()
    _skip_unless_compilable(target)
    return target


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    for mark in item.iter_markers("requires_triton"):
        _require(item, *mark.args, **mark.kwargs)


def _require(item: pytest.Item, *features: str, emulated: bool = False, target: object = None) -> None:
    from tritoncompat._shim.probes import catalogue

    for name in features:  # a misspelt name must fail on every machine, not skip on some
        catalogue.lookup(name)
    if target is None and hasattr(item, "callspec"):
        target = item.callspec.params.get("triton_target")
    if target is None:
        target = tc.current_target()
    targets: Sequence[tc.Target | None] = _named_targets(item.config) if target is None else [tc.Target.parse(target)]
    for each in targets or [None]:  # with no target at all, an override may still answer
        if not features:
            _skip_unless_compilable(each or _live_target())
        for name in features:
            try:
                tc.require(name, each, emulated=emulated)
            except tc.UnsupportedError as error:
                pytest.skip(str(error))
            except tc.TargetError:
                pytest.skip(f"{name} needs a GPU or --triton-target")


def _named_targets(config: pytest.Config) -> list[tc.Target]:
    return list(dict.fromkeys(map(tc.Target.parse, config.getoption("triton_target"))))


def _live_target() -> tc.Target:
    return tc.current_target() or pytest.skip("needs a GPU or --triton-target")


def _skip_unless_compilable(target: tc.Target) -> None:
    from tritoncompat._shim.probes.session import Session

    with Session(target) as session:
        record = session.control()
    if record["status"] != "native":
        pytest.skip(record["reason"])
