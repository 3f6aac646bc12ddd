"""Puts a snapshot of a source, and generated text around it, into one translation unit."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ferrule._build import cache, command, inputs, jobs, toolchain
from ferrule._build.options import BuildOptions
from ferrule._errors import CompileError
from ferrule._source import files
from ferrule._source.snapshot import Snapshot

_DIGEST_VERSION = 1
# Macros that configure Ferrule's headers or the system's. Others, such as `N`, could break them.
_CONFIGURING = ("_", "FERRULE_", "NDEBUG", "CUDA_")
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(?!defined\b)([A-Za-z_]\w*)", re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    name: str
    language: str  # "c++" or "cuda".
    snapshot: Snapshot = field(repr=False)
    options: BuildOptions
    # Headers whose copies no compiler can be led to, as a macro holds their absolute paths.
    uncopied: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def has_nvcc(self) -> bool:
        return not self.options.simulate_cuda and bool(toolchain.find_nvcc())

    def job(
        self,
        target: str = "cpu",
        *,
        prologue: str = "",
        interlude: str = "",
        epilogue: str = "",
        label: str = "",
        flags: Sequence[str] = (),
    ) -> jobs.Job:
        """`prologue`, Ferrule's header, `interlude`, the source and `epilogue`."""
        texts = dict(self.snapshot.texts)
        for path in self.uncopied:
            if files.read(path) != texts[os.path.normpath(path)]:
                raise CompileError(f"{path}: changed since {self.name} was loaded; load it again")
        defines = self.options.defines
        early = tuple(pair for pair in defines if pair[0].startswith(_CONFIGURING))
        # The epilogue and its headers use short names too, which the user's macros would replace.
        macros = {name.partition("(")[0] for name, _ in defines}
        macros.update(name for text in texts.values() for name in _DEFINE.findall(text))
        ending = [name for name in sorted(macros) if epilogue and not name.startswith(_CONFIGURING)]
        parts = (
            prologue,
            "#include <ferrule/standard_optional.h>" * self.mentions(r"\boptional *[<>]"),
            "#include <ferrule/ferrule.h>",
            *(f'#pragma push_macro("{name}")' for name in ending),
            command.define_lines([pair for pair in defines if pair not in early]),
            interlude,
            f'#include "{jobs.mirrored(self.snapshot.main)}"',
            *(f'#pragma pop_macro("{name}")' for name in ending),
            epilogue,
            "#include <ferrule/cuda/std_complex.h>" if epilogue and target == "cuda" else "",
        )
        # A flag, as CUDA's header comes before any text. See ferrule/cuda/prelude.h.
        own_order = ["-DFERRULE_OWN_ORDER"] * (target == "cuda")

        def copied(flags: Sequence[str]) -> tuple[str, ...]:
            return tuple(jobs.mirrored(flag) if flag in texts else flag for flag in flags)

        options = replace(
            self.options,
            include_dirs=(),
            defines=early,
            cxx_flags=copied(self.options.cxx_flags),
            nvcc_flags=copied(self.options.nvcc_flags),
        )
        return jobs.Job(
            "\n".join(filter(None, parts)) + "\n",
            label or os.path.basename(self.name),
            options,
            target,
            [*self.snapshot.job_flags(), *own_order, *flags],
            self.snapshot.job_files(),
            self.name,
        )

    def mentions(self, pattern: str) -> bool:
        return any(re.search(pattern, text) for _, text in self.snapshot.texts)

    def fingerprint(self) -> str:
        """A hash of contents and options, without the paths that differ between machines."""
        options = self.options

        def placeless(words: Sequence[str]) -> list[str]:
            return [os.path.basename(word) if os.path.isabs(word) else word for word in words]

        main, *headers = self.snapshot.texts
        return cache.digest_of(
            _DIGEST_VERSION,
            self.language,
            main[1],
            [(os.path.basename(path), text) for path, text in headers],
            options.defines,
            *map(placeless, (options.libraries, options.cxx_flags, options.nvcc_flags)),
            [inputs.hash_of(path) for path in options.library_files(".a", ".o")],
            *(["simulated"] if options.simulate_cuda else []),
        )
