from contextlib import ExitStack

import pytest

from tritoncompat._base import patching

pytestmark = pytest.mark.once


def plus_one(original, *args):
    return original(*args) + 1


def test_each_kind_of_member_is_wrapped_and_put_back():
    class Base:
        def inherited(self):
            return 1

    class Library(Base):
        static = staticmethod(lambda: 2)
        of_class = classmethod(lambda cls: 3)
        size = property(lambda self: 4)

    before = dict(vars(Library))
    with ExitStack() as undo:
        patching.wrap_method(undo, Library, "inherited", plus_one)
        patching.wrap(undo, Library, "static", plus_one)
        patching.wrap(undo, Library, "static", plus_one)
        patching.wrap(undo, Library, "of_class", plus_one)
        patching.wrap_property(undo, Library, "size", plus_one)
        assert (Library().inherited(), Library().static(), Library.of_class(), Library().size) == (2, 4, 4, 5)
        assert Base().inherited() == 1
        assert patching.unpatched(Library) == before
    assert dict(vars(Library)) == before


def test_a_wrapper_that_someone_has_wrapped_passes_calls_on_after_the_undo():
    class Library:
        def run(self):
            return 1

    with ExitStack() as undo:
        patching.wrap(undo, Library, "run", plus_one)
        ours = Library.run
        Library.run = lambda self: 10 * ours(self)
        assert Library().run() == 20
    assert Library().run() == 10
