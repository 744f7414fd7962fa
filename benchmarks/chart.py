"""A chart of horizontal bars as SVG, which reads on a light page and on a dark one."""

from collections.abc import Mapping
from html import escape

_WIDTH, _LABELS, _LONGEST, _ROW, _TOP = 760, 160, 380, 32, 44


def bars(title: str, seconds: Mapping[str, tuple[float, float]]) -> str:
    """Each bar has its whole time, and the part after the imports. The first is the peer, and the longest."""
    peer = next(iter(seconds.values()))[0]
    height = _TOP + _ROW * len(seconds) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" role="img"'
        ' font-family="sans-serif" font-size="14" fill="#1f2328">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{_WIDTH}" height="{height}" rx="6" fill="#ffffff"/>',
        f'<text x="12" y="26" font-weight="bold">{escape(title)}</text>',
    ]
    for row, (label, (took, from_call)) in enumerate(seconds.items()):
        top, length = _TOP + _ROW * row, _LONGEST * took / peer
        colour = "#0969da" if row else "#8c959f"
        figure = (
            f"{took:.0f} s"
            + (f", {peer / took:.1f}× as fast" if row else "")
            + f" ({from_call:.0f} s after the imports)"
        )
        parts += [
            f'<text x="{_LABELS - 10}" y="{top + 16}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{_LABELS}" y="{top}" width="{length:.1f}" height="22" fill="{colour}"/>',
            f'<text x="{_LABELS + length + 8:.1f}" y="{top + 16}">{figure}</text>',
        ]
    return "\n".join([*parts, "</svg>", ""])
