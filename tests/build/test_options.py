"""What users may pass as build options."""

import pickle
from pathlib import Path

import pytest

from ferrule._build.options import BuildOptions


@pytest.mark.parametrize(
    "option", ["include_dirs", "libraries", "library_dirs", "defines", "cxx_flags", "nvcc_flags"]
)
def test_a_bare_string_is_not_taken_for_a_list_of_letters(option):
    with pytest.raises(TypeError, match=rf"write {option}=\['abc'\]"):
        BuildOptions.create(**{option: "abc"})


def test_paths_are_fixed_when_the_options_are_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = BuildOptions.create(
        include_dirs=[Path("a")],
        libraries=["m", "lib/libx.a", "libz.so.1"],
        cxx_flags=["-Ib", "-L", "c", "-isystem", "d", "-Wall"],
    )
    assert options.include_dirs == (f"{tmp_path}/a", f"{tmp_path}/b")
    assert options.libraries == ("m", f"{tmp_path}/lib/libx.a", ":libz.so.1")
    assert options.library_dirs == (f"{tmp_path}/c",)
    assert options.cxx_flags == ("-isystem", f"{tmp_path}/d", "-Wall")


def test_defines_mean_the_same_as_a_mapping_or_a_list():
    mapping = BuildOptions.create(defines={"B": None, "A": 2, "C": False, "D": "x=y", "E": ""})
    listed = BuildOptions.create(defines=["A=2", "B", "C=0", "D=x=y", "E="])
    assert {mapping} == {pickle.loads(pickle.dumps(listed))}


@pytest.mark.parametrize(
    "flag",
    ["-ffast-math", "-Ofast", "-funsafe-math-optimizations", "-ffinite-math-only", "-O2 -Ofast"],
)
def test_unsafe_maths_is_refused_with_the_reason(flag):
    for options in ({"cxx_flags": [flag]}, {"nvcc_flags": [f"-Xcompiler=-g,{flag}"]}):
        with pytest.raises(ValueError, match=r"NaN.*floating-point mode"):
            BuildOptions.create(**options)


def test_turning_unsafe_maths_off_is_allowed():
    assert BuildOptions.create(cxx_flags=["-fno-fast-math"]).cxx_flags == ("-fno-fast-math",)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"defines": {"A B": 1}}, "not a macro's name"),
        ({"defines": {"A": "1\n#error"}}, "must be one line"),
        ({"libraries": ["-lm"]}, "takes names or paths"),
        ({"cxx_flags": [3]}, "must hold strings"),
        ({"cxx_flags": ["-I"]}, "needs a path"),
        ({"cxx_flags": ["@flags"]}, "list them instead"),
        ({"include_dirs": 3}, "must be a list"),
    ],
)
def test_a_malformed_option_is_named(options, cause):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(options))}.*{cause}"):
        BuildOptions.create(**options)
