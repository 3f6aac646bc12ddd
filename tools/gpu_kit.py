"""Fills a folder with what a GPU machine with no network lacks, and installs from it there.

The machine has JAX for CUDA, nvcc, a host compiler and the tests' packages. The kit has Ferrule's
wheel and its other dependencies. Make it with the machine's version of Python.
"""

import argparse
import hashlib
import lzma
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
KIT = ROOT / "build" / "gpu-kit"
CACHE = ROOT / "build" / "gpu-kit-cache"
MAX_BYTES = 55 << 20

ON_THE_MACHINE = ("jax", "numpy")
# Its wheel alone is twice the limit. Of all that, Clang needs the program and its own headers.
ZIG_FILES = re.compile(r"ziglang/(zig|__\w+__\.py|LICENSE|lib/include/.+)|.+\.dist-info/METADATA")
WHEEL_SOURCES = ("CMakeLists.txt", "pyproject.toml", "include", "python", "src")


def pip(command: str, *arguments: str | Path) -> None:
    quiet = ("--quiet", "--disable-pip-version-check")
    subprocess.run([sys.executable, "-m", "pip", command, *quiet, *arguments], check=True)


def sources_digest() -> str:
    """Of what goes into Ferrule's wheel. The machine may have no git."""
    digest = hashlib.sha256()
    for source in (ROOT / name for name in WHEEL_SOURCES):
        for path in sorted([source, *source.rglob("*")]):
            if path.is_file() and path.suffix not in (".pyc", ".pyi"):
                digest.update(bytes(path.relative_to(ROOT)) + path.read_bytes())
    return digest.hexdigest()


def dependencies() -> dict[str, str]:
    """Ferrule's requirements, by the names of their packages."""
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return {re.split(r"[^\w.-]", requirement)[0].lower(): requirement for requirement in listed}


def trimmed_zig(requirement: str) -> Path:
    """An archive to unpack among Python's packages. It takes minutes to make, so it is kept."""
    key = hashlib.sha256(f"{requirement} {ZIG_FILES.pattern}".encode()).hexdigest()
    archive = CACHE / f"ziglang-{key[:16]}.tar.xz"
    if archive.is_file():
        return archive
    print(f"compressing {requirement}, once", flush=True)
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        pip("download", "--no-deps", "--only-binary=:all:", "--dest", work, requirement)
        draft, filters = Path(work, "draft"), [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2}]
        with (
            zipfile.ZipFile(next(Path(work).glob("*.whl"))) as wheel,
            lzma.open(draft, "wb", filters=filters) as stream,
            tarfile.open(fileobj=stream, mode="w|") as tar,
        ):
            for member in wheel.infolist():
                if ZIG_FILES.fullmatch(member.filename) and not member.is_dir():
                    entry = tarfile.TarInfo(member.filename)
                    entry.size = member.file_size
                    entry.mode = 0o755 if member.filename == "ziglang/zig" else 0o644
                    tar.addfile(entry, wheel.open(member))
        draft.replace(archive)
    return archive


def make() -> None:
    carried = {name: text for name, text in dependencies().items() if name not in ON_THE_MACHINE}
    zig, digest = trimmed_zig(carried.pop("ziglang")), sources_digest()
    shutil.rmtree(KIT, ignore_errors=True)
    pip("wheel", "--no-deps", "--wheel-dir", KIT, ROOT)
    pip("download", "--only-binary=:all:", "--dest", KIT, *carried.values())
    shutil.copy(zig, KIT)
    sizes = {path.name: path.stat().st_size for path in sorted(KIT.iterdir())}
    for name, size in [*sizes.items(), (f"in all, in {KIT}", sum(sizes.values()))]:
        print(f"{size / 2**20:6.2f} MiB  {name}")
    if sum(sizes.values()) > MAX_BYTES:
        sys.exit(f"the kit is larger than its limit of {MAX_BYTES >> 20} MiB")
    (KIT / "sources").write_text(digest)


def install(site: Path) -> None:
    """Into a folder for `PYTHONPATH`, as the machine's own packages may be read-only."""
    if not (KIT / "sources").is_file() or (KIT / "sources").read_text() != sources_digest():
        sys.exit(
            f"{KIT} is missing or of other sources; run `make gpu-kit` where there is a network"
        )
    offline = ("--no-index", "--no-deps", "--no-cache-dir", "--root-user-action=ignore")
    shutil.rmtree(site, ignore_errors=True)
    pip("install", *offline, "--target", site, *KIT.glob("*.whl"))
    for archive in KIT.glob("*.tar.xz"):
        with tarfile.open(archive, "r|xz") as tar:
            tar.extractall(site, filter="data")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    make()
