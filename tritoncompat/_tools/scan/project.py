"""What the files around a scanned one do to its names. They are searched also where they are not scanned."""

from __future__ import annotations

import ast
import contextlib
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tritoncompat._tools.scan import sources
from tritoncompat._tools.scan.effects import Effects, effects_of
from tritoncompat._tools.scan.output import MOST_FILES, Searched
from tritoncompat._tools.scan.sources import Source

_MARKS_OF_A_ROOT = (".git", ".hg", "pyproject.toml", "setup.py", "setup.cfg")
_INSTALLED = ("site-packages", "dist-packages")


def module_name(path: str) -> str:
    """Return the last part of the name under which a file is imported."""
    file = Path(path).absolute()
    return file.parent.name if file.stem == "__init__" else file.stem


def top_package(path: str) -> Path:
    """Return the outermost package that holds a file, or else the file."""
    file = Path(os.path.abspath(path))
    top = file
    for folder in file.parents:
        if os.path.exists(folder / "__init__.py"):
            top = folder
        elif top != file:
            break
    return top


class Project:
    """The scanned files, and the others of their repository. With no repository, those of the folder they lie in.

    Nothing is read before the first question. A file is parsed only if its text has the words that are asked about.
    """

    def __init__(self, scanned: Sequence[Source]) -> None:
        self._scanned = {os.path.abspath(source.path): source for source in scanned}
        self._effects: dict[str, Effects | None] = {}
        self._patchers: dict[str, str] = {}
        self._is_partial = False

    def searched(self) -> Searched:
        """Return, as JSON, the outermost folders and whether there were too many files in them."""
        folders = [str(root) for root in self._roots if set(root.parents).isdisjoint(self._roots)]
        return {"folders": folders, "is_partial": self._is_partial}

    @functools.cached_property
    def _roots(self) -> list[Path]:
        """The folders that are searched, the nearest first."""
        one_a_folder = {os.path.dirname(path): path for path in self._scanned}.values()
        found = {root for top in set(map(top_package, one_a_folder)) for root in _roots_of(top)}
        return sorted(found, key=lambda root: (-len(root.parts), root))

    def assigner(self, name: str, source: Source) -> str:
        """Say where a module's global may be assigned other than by its plain name, or return ""."""
        module = module_name(source.path)
        own = os.path.abspath(source.path)
        for path, effects in self._files_with(lambda text: name in text or module in text, also=own):
            if effects is None:
                if name in self._texts[path] and module in self._texts[path]:
                    return f"{_shown(path)} may assign {name}, and does not parse"
                continue
            if line := effects.assigned.get(name):
                return f"{self._place(path, line)} assigns {name}"
            knows_it = path == own or module in effects.imported or name in self._texts[path]
            line = effects.passed_on.get(module, 0)
            if not line and path == own:
                line = effects.opens_own
            if not line and knows_it:
                line = effects.opens_any
            if line:
                return f"{self._place(path, line)} may assign any global of {module}"
        return ""

    def patcher(self, name: str) -> str:
        """Say where an attribute of this name is set on Triton, or return ""."""
        if name not in self._patchers:
            written = re.compile(rf"{re.escape(name)}(\s*[=:,]|[\"'])")
            found = self._files_with(lambda text: "triton" in text and bool(written.search(text)))
            lines = ((path, effects.patched.get(name)) for path, effects in found if effects)
            self._patchers[name] = next((self._place(path, line) for path, line in lines if line), "")
        return self._patchers[name]

    def exports_all(self, source: Source) -> bool:
        """Say whether a public name that is added to a file could replace one elsewhere."""
        return Path(source.path).stem == "__init__" or module_name(source.path) in self._starred

    @functools.cached_property
    def _starred(self) -> set[str]:
        """The modules that some file imports with `*`."""
        star = re.compile(r"from[\s\\]+[\w.]*?(\w+)[\s\\]+import[\s\\]*\*")
        return {module for text in self._texts.values() for module in star.findall(text)}

    @functools.cached_property
    def _texts(self) -> dict[str, str]:
        """The text of each file of the project, by its absolute path."""
        texts = {path: source.text for path, source in self._scanned.items()}
        others = (path for root in self._roots for path in sources.files_in(str(root)) if path not in texts)
        for path in itertools.islice(others, MOST_FILES):
            texts[path] = ""
            with contextlib.suppress(OSError):  # then Python could not run it either
                if os.path.isfile(path):
                    texts[path] = Path(path).read_text(encoding="utf-8", errors="replace")
        self._is_partial = next(others, None) is not None
        return texts

    def _files_with(self, has_words: Callable[[str], bool], also: str = "") -> Iterator[tuple[str, Effects | None]]:
        """Yield each file whose text passes a test, with its effects. Those are None if it does not parse."""
        for path, text in self._texts.items():
            if path == also or has_words(text):
                if path not in self._effects:
                    tree = self._tree(path)
                    self._effects[path] = None if tree is None else effects_of(tree)
                yield path, self._effects[path]

    def _tree(self, path: str) -> ast.Module | None:
        try:
            return (self._scanned.get(path) or sources.read(path)).tree
        except (SyntaxError, *sources.UNREADABLE):
            return None

    @staticmethod
    def _place(path: str, line: int) -> str:
        return _shown(path) if path.endswith(".ipynb") else f"{_shown(path)}:{line}"


def _roots_of(top: Path) -> list[Path]:
    """Return the folders in which code that uses an outermost package, or a lone file, is looked for."""
    if top.parent.name in _INSTALLED:
        return [top]
    here = Path.cwd()
    marked = (folder for folder in top.parents if any(os.path.exists(folder / mark) for mark in _MARKS_OF_A_ROOT))
    wider = [*itertools.islice(marked, 1), *([here] if here in top.parents else [])]
    # The home folder and the file system's root hold many projects.
    return [top, top.parent, *(folder for folder in wider if folder not in (Path.home(), Path(top.anchor)))]


def _shown(path: str) -> str:
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else path
