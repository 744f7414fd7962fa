"""What a syntax tree leaves out of a file: parentheses, commas and comments."""

from __future__ import annotations

import bisect
import io
import tokenize

from tritoncompat._tools.scan.sources import Located, Place, Source

_LAYOUT = (tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT)


class Tokens:
    """`comments` has the lines on which a comment stands."""

    def __init__(self, source: Source) -> None:
        self._source = source
        tokens = list(tokenize.generate_tokens(io.StringIO(source.text).readline))
        self.comments = {token.start[0] for token in tokens if token.type == tokenize.COMMENT}
        self._code = [token for token in tokens if token.type not in _LAYOUT]
        self._starts = [Place(token.start[0], token.start[1] + 1) for token in self._code]

    def span(self, node: Located) -> tuple[Place, Place]:
        """Return where an item of a list starts and ends, with the parentheses around it."""
        start, end = self._source.start(node), self._source.end(node)
        before, after = self._index(start) - 1, self._index(end)
        while self._code[before].string == "(" and self._code[after].string == ")":
            start, end = self._starts[before], Place(self._starts[after].line, self._starts[after].column + 1)
            before, after = before - 1, after + 1
        return start, end

    def comma_after(self, end: Place) -> Place | None:
        index = self._index(end)
        return self._starts[index] if self._code[index].string == "," else None

    def first_line(self, node: Located) -> int:
        """Return the line on which a node's logical line starts, or the comments right above that."""
        index = self._index(self._source.start(node))
        while index and self._code[index - 1].type != tokenize.NEWLINE:
            index -= 1
        line, last_of_code = self._starts[index].line, self._starts[index - 1].line if index else 0
        while line - 1 > last_of_code and line - 1 in self.comments:
            line -= 1
        return line

    def _index(self, place: Place) -> int:
        return bisect.bisect_left(self._starts, place)
