"""Builds that may fail, where another way is left. A failure is cached as a success is."""

import json
from pathlib import Path

from ferrule._build import cache, jobs, toolchain
from ferrule._build.cache import Product
from ferrule._errors import CompileError
from ferrule._native.cuda import build_library
from ferrule._paths import include_dir


def attempt(job: jobs.Job, platform: str) -> Product | None:
    """The library, or None if the compiler rejects the code."""

    def make(work: Path) -> cache.Made:
        try:
            build_library(job, platform)
            builds = True
        except CompileError as error:
            if not is_rejection(error):
                raise
            builds = False
        (work / "builds.json").write_text(json.dumps(builds))
        headers = [str(path) for path in Path(include_dir()).rglob("*.h")]
        return cache.Made(work / "builds.json", "", headers)

    compiler = toolchain.host_compiler(job.options.cxx_flags).version
    parts = (job.text, job.files, platform, job.flags, repr(job.options), compiler)
    verdict = cache.fetch(cache.digest_of("attempting", *parts), job.label, make)
    return build_library(job, platform) if json.loads(verdict.path.read_text()) else None


def is_rejection(error: CompileError) -> bool:
    """Whether the code is at fault, and not a compiler that is missing or was stopped."""
    return " error:" in error.log and "fatal error:" not in error.log
