"""Pages as text, on a terminal and in a log."""

import re
import sys

import pytest

from tritoncompat._tools import layout
from tritoncompat._tools.layout import Facts, Heading, Lines, Table, Unbroken, Verbatim

pytestmark = pytest.mark.once


@pytest.fixture(params=["log", "terminal"])
def shown(request, capsys, monkeypatch):
    """A function that returns the lines of a page of 80 columns, without our colours."""

    def show(*blocks):
        with monkeypatch.context() as patch:
            patch.setattr(sys.stdout, "isatty", lambda: request.param == "terminal")
            patch.setenv("COLUMNS", "80")
            patch.setenv("TERM", "xterm")
            layout.show(blocks)
        return re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out).splitlines()

    return show


def test_markup_emoji_and_control_codes_stay_text(shown):
    name = "[bold]x[/] :smile: \x1b[2J"
    blocks = Heading(name), Table([[name], [name]]), Facts([(name, name)]), Lines([name]), Verbatim(name)
    page = "\n".join(shown(*blocks))
    assert page.count("[bold]x[/] :smile:") == 7
    assert "\x1b" not in page


def test_text_wraps_but_paths_and_commands_stay_whole(shown):
    path = "/very-long" * 12
    command = "pip install " + "package " * 20 + "last"
    lines = shown(Facts([("a", "word " * 20), ("path", f"See {path} now"), ("cure", Unbroken(command))]))
    assert lines == [
        "a     " + " ".join(["word"] * 15),
        "      " + " ".join(["word"] * 5),
        "path  See",
        f"      {path}",
        "      now",
        f"cure  {command}",
    ]


def test_columns_line_up_and_those_that_do_not_fit_go_below(shown):
    rows = [["Kernel", "first", "second"], ["内核", "a" * 40, "b" * 40]]
    assert shown(Table(rows)) == ["Kernel  first", "内核    " + "a" * 40, "", "Kernel  second", "内核    " + "b" * 40]
    assert shown(Table(rows, wraps=False))[1] == f"内核    {'a' * 40}  {'b' * 40}"
