"""Fill the folder of one Lambda artefact. `sam build` runs this through the Makefile, on Python 3.13."""

import compileall
import gzip
import json
import py_compile
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]

# The services that the functions call. botocore describes over 400.
SERVICES = {"bedrock-agent-runtime", "bedrock-runtime", "dynamodb", "s3", "s3vectors", "sqs"}
# The runtime is Amazon Linux 2023, with glibc 2.34.
PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(17, 35))]


def layer(folder: Path) -> None:
    python = folder / "python"
    install(PROJECT["dependencies"], python)
    copy(ROOT / "layers/shared/twinrank", python / "twinrank")
    copy(ROOT / "profiles", folder / "profiles")
    trim_botocore(python / "botocore/data")
    precompile(python, "/opt/python")


def function(name: str, requirements: list[str], folder: Path) -> None:
    if requirements:
        install(requirements, folder)
    copy(ROOT / "functions" / name, folder)
    precompile(folder, "/var/task")


def install(requirements: list[str], folder: Path) -> None:
    """Fetch Lambda's wheels at the pinned versions, whatever system this is."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:"]
    where = [f"--target={folder}", *(f"--platform={platform}" for platform in PLATFORMS)]
    subprocess.run([*pip, *where, "--constraint=constraints.txt", *requirements], cwd=ROOT, check=True)
    shutil.rmtree(folder / "bin", ignore_errors=True)


def copy(source: Path, folder: Path) -> None:
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)


def trim_botocore(data: Path) -> None:
    """Every cold start reads these files, so keep what is used: unpacked, and without the prose."""
    for service in data.iterdir():
        if service.is_dir() and service.name not in SERVICES:
            shutil.rmtree(service)
    for packed in list(data.rglob("*.json.gz")):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
        packed.unlink()
    for path in data.glob("*/*/*.json"):
        write_json(path, json.loads(path.read_bytes(), object_hook=without_prose))

    endpoints = json.loads((data / "endpoints.json").read_bytes())
    for partition in endpoints["partitions"]:
        partition["services"] = {
            name: rules for name, rules in partition["services"].items() if name in SERVICES
        }
    write_json(data / "endpoints.json", endpoints)


def without_prose(node: dict[str, Any]) -> dict[str, Any]:
    # Blanked, not removed: the endpoint rules require the key.
    return node | {"documentation": ""} if isinstance(node.get("documentation"), str) else node


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, separators=(",", ":")), encoding="ascii")


def precompile(folder: Path, home: str) -> None:
    """Lambda cannot cache bytecode, and zipping changes the file times that ordinary bytecode is tied to."""
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    if not compileall.compile_dir(folder, ddir=home, force=True, quiet=1, invalidation_mode=unchecked):
        sys.exit(f"{folder} does not compile")


if __name__ == "__main__":
    resource, artefact = sys.argv[1], Path(sys.argv[2]).resolve()
    if not sys.argv[2]:
        sys.exit("ARTIFACTS_DIR is not set: run `sam build`")
    match resource:
        case "SharedLayer":
            layer(artefact)
        case "SearchFunction":
            function("search", [], artefact)
        case "IngestFunction":
            function("ingest", PROJECT["optional-dependencies"]["files"], artefact)
