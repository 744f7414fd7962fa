"""Importing this hides torch from the process."""

import sys


class Finder:
    @staticmethod
    def find_spec(name, *_):
        if name == "torch":
            raise ModuleNotFoundError("torch is hidden", name=name)


sys.meta_path.insert(0, Finder)
