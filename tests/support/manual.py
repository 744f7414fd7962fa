"""The README and the other pages."""

import re
import shlex

from tests.support.processes import ROOT, command

PAGES = {page.name: page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*/*.md")])}


def blocks(name, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", PAGES[name].read_text(), re.MULTILINE | re.DOTALL))


def run_example(name):
    """Run the README's command that ends in this example, and hold it to the output that the README shows."""
    ((typed, *shown),) = (
        each.splitlines() for each in blocks("README.md", "console").split("$ ") if f"{name}\n" in each
    )
    done = command(*shlex.split(typed)[1:], cwd=ROOT)
    printed = " ".join(done.stdout.split())
    for part in " ".join(" ".join(shown).split()).split("..."):
        assert part.strip() in printed
    return done.returncode
