"""The one filter that hides secrets. What a command prints gets pasted into bug trackers and kept in CI logs."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

HIDDEN = "(hidden)"

_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|KEYS?([_-]|$)"
    r"|(^|[_.-])(PASS|PWD|PAT|AUTH(?!OR(?!I[SZ]))\w*)([_-]|$)",
    re.IGNORECASE,
)
# These match that pattern, and hold a common word or a name.
_HARMLESS_NAMES = re.compile(r"PWD|.*TOKENI[SZ]ER.*", re.IGNORECASE)
_SHORTEST_VALUE = 6  # A shorter value would be found in ordinary words, so it is hidden only beside its name.

_NAME = r"(?<![\w-])(?=[\w-]*?(?:token|key|sig|pass|pwd|secret|auth|credential|cookie))[\w-]+"
_VALUE = r"""(?P<value>\(hidden\)|"[^"\n]*"|'[^'\n]*'|[^&;\s]+)"""
# Each finds a secret by the text around it, as the group `value`.
_BY_CONTEXT = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?<=://)(?P<value>\S+)(?=@)",  # the user and password of a URL
        rf"(?:\bBearer|\bAuthorization\W{{1,4}}(?:Basic|Token)) {_VALUE}",
        rf"(?P<name>{_NAME})=(?![=(\[]){_VALUE}",  # in a URL, a connection string or a command
        rf"""(?=--)(?P<name>{_NAME})(?: |['"], )(?!['"]?-){_VALUE}""",  # an option, also in a list of words
        rf"""['"](?P<name>{_NAME})['"]: ?(?=['"]){_VALUE}""",  # in a dict or in JSON
        r"(?<![\w-])(?P<name>[\w-]*(?:password|secret|api[_-]?key|[_-]token)): (?P<value>\S+)",  # a header, or YAML
    )
]
# Tokens that their issuers have made easy to recognise: Hugging Face, GitHub, OpenAI and AWS.
_BY_PREFIX = re.compile(r"\b(?:(?:hf|gh[opsur])_[A-Za-z0-9]{30,}|(?:github_pat_|sk-)[\w-]{30,}|AKIA[A-Z0-9]{16})\b")
_COUNT_OR_SWITCH = re.compile(r"(\d{1,7}|True|False|None)\W*")
_ALWAYS_SECRET = re.compile("passw|pwd|secret", re.IGNORECASE)

# In these fields `name=value` is a kernel's argument, which is often called KEY or n_tokens.
_CODE_FIELDS = ("arguments", "config", "baseline_config", "fix", "replacement")
# These hold a word of our own or a place in a file, which other commands read back.
_FIXED_FIELDS = ("status", "kind", "level", "resource", "inductor", "path", "file", "called_from", "error_at", "at")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _HARMLESS_NAMES.fullmatch(name)


def values_in(variables: Mapping[str, str], words: Sequence[str] = ()) -> set[str]:
    """Return the secrets among environment variables and the words of a command line."""
    named = list(variables.items())
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, has_value, value = word.partition("=")
        if has_value:
            named.append((name, value))
        elif word.startswith("--") and not following.startswith("-"):
            named.append((word, following))
    found = {value for name, value in named if is_secret_name(name) and not _COUNT_OR_SWITCH.fullmatch(value)}
    for text in (*variables.values(), *words):
        found.update(re.findall(r"://[^\s:/@]*:(\S+)@", text))
    # A variable such as SSH_AUTH_SOCK only says where a secret is.
    return {value for value in found if len(value) >= _SHORTEST_VALUE and not os.path.exists(value)}


def hide(text: str, known: Iterable[str] | None = None) -> str:
    """Hide what looks like a secret, and the `known` ones. By default those are this process's own."""
    text = _hide_known(text, _own_values() if known is None else known)
    for pattern in _BY_CONTEXT:
        text = pattern.sub(_hide_value, text)
    return _BY_PREFIX.sub(HIDDEN, text)


def hide_in(data: T, also: Collection[str] = ()) -> T:
    """Return JSON data in which each string has been through `hide`, which is `also` told of these secrets."""
    known = {*_own_values(), *also}

    def walk(value: object, field: str) -> Any:
        if isinstance(value, dict):
            return {name: walk(item, name) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [walk(item, field) for item in value]
        if not isinstance(value, str) or field in _FIXED_FIELDS:
            return value
        return _hide_known(value, known) if field in _CODE_FIELDS else hide(value, known)

    hidden: T = walk(data, "")
    return hidden


def hide_named(values: Mapping[str, T]) -> dict[str, T | str]:
    """Hide each setting whose name suggests a secret."""
    return {
        name: HIDDEN if isinstance(value, str) and is_secret_name(name) else value for name, value in values.items()
    }


def _own_values() -> set[str]:
    return values_in(os.environ, sys.argv[1:])


def _hide_known(text: str, known: Iterable[str]) -> str:
    # A key of several lines may be cut off, as at the start of a program's last output.
    parts = {part for value in known for part in value.splitlines() if len(part) >= _SHORTEST_VALUE}
    for part in sorted(parts, key=len, reverse=True):
        text = text.replace(part, HIDDEN)
    return text


def _hide_value(match: re.Match[str]) -> str:
    """Return a match of `_BY_CONTEXT` with its value hidden."""
    name = match.groupdict().get("name")
    if name is not None and _COUNT_OR_SWITCH.fullmatch(match["value"]) and not _ALWAYS_SECRET.search(name):
        return match[0]  # such as max_tokens=128
    return match.string[match.start() : match.start("value")] + HIDDEN
