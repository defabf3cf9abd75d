"""Read the deployment files, with their own tools where those decide what they mean."""

import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from tests.servers import require_program

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
ALERTS = DEPLOY / "monitoring" / "alerts.yml"
DASHBOARD = DEPLOY / "monitoring" / "grafana" / "dashboard.json"
OPERATIONS = ROOT / "docs/guides/operations.md"
MONITORING = ROOT / "docs/reference/monitoring.md"
PAGES = [OPERATIONS, MONITORING, ROOT / "docs/guides/deploy.md"]
UNITS = sorted((DEPLOY / "systemd").glob("*.service"))


@dataclass
class Launch:
    """One way in which a deployment starts `stream-nb`."""

    arguments: list[str]
    environment: dict[str, str]


def run(program: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    command = [require_program(program), *map(str, arguments)]
    bare = {"PATH": os.environ["PATH"]}
    result = subprocess.run(command, cwd=ROOT, env=bare, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def compose(*profiles: str) -> dict[str, dict]:
    options = [f"--profile={profile}" for profile in profiles]
    result = run("docker-compose", f"--env-file={os.devnull}", *options, "config")
    assert not result.stderr
    return yaml.safe_load(result.stdout)["services"]


@cache
def manifests(folder: str = "") -> list[dict]:
    """Build the kustomization with every component that it offers switched on."""
    with TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(DEPLOY / "kubernetes", Path(scratch, "copy")))
        top = copy / folder / "kustomization.yaml"
        top.write_text(top.read_text().replace("\n# ", "\n "))
        result = run("kustomize", "build", copy / folder)
    assert not result.stderr
    return list(yaml.safe_load_all(result.stdout))


def of_kind(kind: str, folder: str = "") -> dict[str, dict]:
    return {m["metadata"]["name"]: m for m in manifests(folder) if m["kind"] == kind}


def compose_launches() -> dict[str, Launch]:
    return {
        name: Launch(service["command"], {k: v for k, v in service["environment"].items() if v})
        for name, service in compose("console").items()
        if "build" in service
    }


def kubernetes_launches(folder: str = "") -> dict[str, Launch]:
    launches = {}
    for name, deployment in of_kind("Deployment", folder).items():
        [container] = deployment["spec"]["template"]["spec"]["containers"]
        source = container["envFrom"][0]["configMapRef"]["name"]
        settings = of_kind("ConfigMap", folder)[source]["data"]
        own = {entry["name"]: entry["value"] for entry in container["env"] if "value" in entry}
        launches[name.removeprefix("stream-nb-")] = Launch(container["args"], settings | own)
    return launches


def systemd_launches() -> dict[str, Launch]:
    launches = {}
    for unit in UNITS:
        launch = launches[unit.stem.removeprefix("stream-nb-").rstrip("@")] = Launch([], {})
        for key, value in _assignments(unit):
            if key == "ExecStart":
                launch.arguments = shlex.split(value)[1:]
            elif key == "EnvironmentFile":
                example = unit.with_name(Path(value.replace("%i", "1")).name)
                launch.environment.update(_assignments(example))
    return launches


def alerts() -> list[dict]:
    return [
        rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]
    ]


def dashboard_queries() -> list[str]:
    panels = json.loads(DASHBOARD.read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def _assignments(path: Path) -> Iterator[tuple[str, str]]:
    for line in path.read_text().splitlines():
        key, equals, value = line.partition("=")
        if equals and not key.startswith("#"):
            yield key, value
