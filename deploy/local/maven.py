"""Fetch Java programs with Maven."""

import os
import sys
import tarfile
from pathlib import Path

from deploy.local import programs
from deploy.local.cache import cached
from deploy.local.errors import Missing


def run(what: str, directory: Path, *goal: str | Path) -> None:
    """Run a goal that fills `directory` with the program called `what`."""
    maven = programs.find("mvn")
    path = f"{programs.find('java').parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    options = "--batch-mode", "--quiet", f"-DoutputDirectory={directory}"
    print(f"Fetching {what} with Maven into {directory}", file=sys.stderr)
    try:
        programs.run(maven, *options, *goal, env={"PATH": path})
    except Missing as error:
        raise Missing(f"{what}'s jars could not be fetched. {error}") from error


def unpacked(what: str, artifact: str) -> Path:
    """The cached contents of `group:name:version:tar.gz:classifier`."""

    def fetch(directory: Path) -> None:
        run(what, directory, "dependency:copy", f"-Dartifact={artifact}")
        (archive,) = directory.glob("*.tar.gz")
        with tarfile.open(archive) as contents:
            contents.extractall(directory, filter="data")
        archive.unlink()

    return cached("-".join(artifact.split(":")[1:3]), fetch)
