"""Find the programs that the servers need, and install those that are missing."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from deploy.local.cache import cached
from deploy.local.errors import Missing


@dataclass(frozen=True)
class Program:
    """An executable, the oldest major version that will do, and the packages that hold it."""

    name: str
    conda: str
    apt: str
    brew: str
    oldest: int | None = None

    def __str__(self) -> str:
        return f"{self.name} {self.oldest} or later" if self.oldest else self.name


PROGRAMS = {
    program.name: program
    for program in (
        Program("java", conda="openjdk", apt="default-jre-headless", brew="openjdk", oldest=17),
        Program("mvn", conda="maven", apt="maven", brew="maven"),
        Program("redis-server", conda="redis-server", apt="redis-server", brew="redis", oldest=7),
        Program("valkey-server", conda="valkey-server", apt="valkey-server", brew="valkey"),
    )
}


def find(name: str) -> Path:
    """The path of a program. One of `PROGRAMS` is installed first, if absent or too old."""
    if name not in PROGRAMS:
        if path := shutil.which(name):
            return Path(path).absolute()
        raise Missing(f"{name} is needed, and is not on PATH.")

    program = PROGRAMS[name]
    reasons = []
    for source in (_usable, _from_conda, _from_apt, _from_brew):
        try:
            return source(program)
        except Missing as reason:
            reasons.append(f"\n- {reason}")
    raise Missing(
        f"{program} is needed. Install it, or micromamba, which can fetch it.{''.join(reasons)}"
    )


def run(*command: str | Path, env: Mapping[str, str] | None = None) -> str:
    """Run a step of an installation and return its output, which a failure shows the end of."""
    try:
        result = subprocess.run(
            command,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise Missing(f"{command[0]} does not run: {error.strerror}") from error
    if result.returncode:
        raise Missing(f"{Path(command[0]).name} failed: {result.stdout.strip()[-1000:]}")
    return result.stdout


def _usable(program: Program, directory: Path | None = None) -> Path:
    path = shutil.which(program.name, path=directory)
    if path is None:
        raise Missing(f"it is not {f'in {directory}' if directory else 'on PATH'}")
    if program.oldest and _major_version(path) < program.oldest:
        raise Missing(f"{path} is too old")
    return Path(path).absolute()


def _major_version(path: str) -> int:
    """Read `openjdk version "17.0.9"` or `Redis server v=7.0.15`."""
    flag = "-version" if Path(path).name == "java" else "--version"
    match = re.search(r'(?:version "|v=)(\d+)', run(path, flag))
    return int(match[1]) if match else 0


def _from_conda(program: Program) -> Path:
    def create(prefix: Path) -> None:
        conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
        if conda is None:
            raise Missing("none of micromamba, mamba and conda is on PATH")
        package = f"{program.conda}>={program.oldest}" if program.oldest else program.conda
        print(f"Installing {program.conda} from conda-forge into {prefix}", file=sys.stderr)
        run(conda, "create", "-y", "-p", prefix, "--override-channels", "-cconda-forge", package)

    return _usable(program, cached(program.conda, create) / "bin")


def _from_apt(program: Program) -> Path:
    if not shutil.which("apt-get"):
        raise Missing("apt-get is not on PATH")
    sudo = () if os.geteuid() == 0 else ("sudo", "--non-interactive")
    apt = (*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-oDPkg::Lock::Timeout=120")
    print(f"Installing {program.apt} with apt-get", file=sys.stderr)
    run(*apt, "update")
    run(*apt, "install", "-y", "--no-install-recommends", program.apt)
    return _usable(program, Path("/usr/bin"))


def _from_brew(program: Program) -> Path:
    if not shutil.which("brew"):
        raise Missing("brew is not on PATH")
    # Homebrew leaves its Java off PATH, so look in the formula's own directory.
    directory = Path(run("brew", "--prefix", program.brew).splitlines()[-1], "bin")
    if not directory.exists():
        print(f"Installing {program.brew} with Homebrew", file=sys.stderr)
        run("brew", "install", program.brew)
    return _usable(program, directory)
