"""Random calls on files, which print what each has done. With no overlay, the kernel gives the expected values.

python file_walk.py FOLDER SEEDS works in the folders FOLDER/0, FOLDER/1 and so on, which `prepare` has made.
"""

import errno
import io
import os
import random
import shutil
import stat
import sys
from pathlib import Path

NAMES = ["a", "b", "d", "d/a", "d/e", "d/e/a", "n", "n/a", "n/e", "link", "link/a", "link/../b", "file_link"]
NAMES += ["kept", "kept/a", "kept/e"]
STEPS = 40


def prepare(folder, seeds):
    for root in (Path(folder, str(seed)) for seed in range(seeds)):
        (root / "d/e").mkdir(parents=True)
        (root / "kept").mkdir()
        for name in ("a", "b", "d/a", "d/e/a", "kept/a"):
            (root / name).write_text(f"real {name}")
        (root / "link").symlink_to("d/e")
        (root / "file_link").symlink_to("b")


def state(folder):
    """All that a program could tell of a tree."""
    found = {}
    for entry in os.scandir(folder):
        if entry.is_symlink():
            found[entry.name] = os.readlink(entry), os.path.exists(entry) and (entry.is_dir(), entry.is_file())
        elif entry.is_dir():
            found[entry.name] = state(entry)
        else:
            found[entry.name] = Path(entry).read_bytes(), stat.S_IMODE(entry.stat().st_mode), entry.stat().st_size
    return sorted(found.items())


def write(path, mode):
    with open(path, mode) as file:
        return file.write(mode), file.name


def through_descriptor(folder, name):
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.close(os.open(os.path.basename(name), os.O_CREAT | os.O_TRUNC | os.O_WRONLY, 0o644, dir_fd=descriptor))
        return sorted(os.listdir(descriptor))
    finally:
        os.close(descriptor)


def change_mode(path):
    with open(path) as file:
        os.fchmod(file.fileno(), 0o600)


def from_inside(folder, name):
    start = os.getcwd()
    os.chdir(folder)
    try:
        return os.path.relpath(os.getcwd(), start), write(os.path.basename(name), "w")
    finally:
        os.chdir(start)


def raw(path):
    with io.FileIO(os.fsencode(path), "a") as file:
        return file.write(b"raw")


CALLS = [
    *(lambda path, other, mode=mode: write(path, mode) for mode in ("w", "a", "x", "r+")),
    lambda path, other: Path(path).read_text(),
    lambda path, other: os.remove(path),
    lambda path, other: os.rmdir(path),
    lambda path, other: os.mkdir(path),
    lambda path, other: os.makedirs(path, exist_ok=True),
    lambda path, other: shutil.rmtree(path),
    lambda path, other: os.truncate(path, 2),
    lambda path, other: os.symlink(os.path.basename(other), path),
    lambda path, other: os.path.relpath(os.path.realpath(path)),
    lambda path, other: shutil.copy2(path, other),
    lambda path, other: change_mode(path),
    lambda path, other: raw(path),
    os.rename,
    os.replace,
    through_descriptor,
    from_inside,
]

if __name__ == "__main__":
    for seed in range(int(sys.argv[2])):
        os.chdir(os.path.join(sys.argv[1], str(seed)))
        draw = random.Random(seed)
        for _ in range(STEPS):
            index, names = draw.randrange(len(CALLS)), draw.choices(NAMES, k=2)
            try:
                result = CALLS[index](*names)
            except OSError as error:
                # Where two things are wrong with a call, the kernel's choice between them is not followed.
                result = errno.errorcode.get(error.errno) if CALLS[index] not in (os.rename, os.replace) else "refused"
            print(seed, index, names, result, state("."))
