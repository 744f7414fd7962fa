"""What a syntax tree leaves out of a file: parentheses, commas and comments."""

from __future__ import annotations

import ast
import bisect
import io
import tokenize

from tritoncompat._tools.scan.sources import Located, Place, Source

_LAYOUT = (tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT)


class Tokens:
    """The tokens of one file. `comments` has the lines on which a comment stands."""

    def __init__(self, source: Source) -> None:
        self._source = source
        tokens = list(tokenize.generate_tokens(io.StringIO(source.text).readline))
        self.comments = {token.start[0] for token in tokens if token.type == tokenize.COMMENT}
        self._code = [token for token in tokens if token.type not in _LAYOUT]
        self._starts = [Place(token.start[0], token.start[1] + 1) for token in self._code]

    def span(self, node: Located) -> tuple[Place, Place]:
        """Return where an item of a list starts and ends, with the parentheses around it."""
        start = self._source.start(node)
        end = self._source.end(node)
        if isinstance(node, ast.keyword):
            return start, end  # any parentheses around it are the call's
        before = self._index(start) - 1
        after = self._index(end)
        while self._code[before].string == "(" and self._code[after].string == ")":
            start = self._starts[before]
            end = Place(self._starts[after].line, self._starts[after].column + 1)
            before -= 1
            after += 1
        return start, end

    def comma_after(self, end: Place) -> Place | None:
        """Return the place of the comma that follows an item, if one does."""
        index = self._index(end)
        return self._starts[index] if self._code[index].string == "," else None

    def first_line(self, node: Located) -> int:
        """Return the line on which a node's logical line starts, or the comments right above that."""
        index = self._index(self._source.start(node))
        while index and self._code[index - 1].type != tokenize.NEWLINE:
            index -= 1
        line = self._starts[index].line
        last_of_code = self._starts[index - 1].line if index else 0
        while line - 1 > last_of_code and line - 1 in self.comments:
            line -= 1
        return line

    def _index(self, place: Place) -> int:
        return bisect.bisect_left(self._starts, place)
