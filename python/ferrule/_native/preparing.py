"""Rewrites what Clang emitted, so that LLVM's optimiser keeps what the compiler needs.

It keeps values, not derivatives: under `x == 2` it puts 2 for `x`, and it turns `fabs(-x)` into
`fabs(x)`. So comparisons of floats, and functions with a kink, become calls that it knows nothing
of.
"""

import re
from collections.abc import Callable, Iterator

_INSTEAD = b"@ferrule.instead."  # As in ferrule/reading/stand_ins.h.
_FUNCTION = re.compile(rb"\n(declare .*|define .*(?:\n[^}].*)*)")
_LINKAGE = re.compile(
    rb" (linkonce_odr|weak_odr|available_externally|weak|internal|private|dso_local|hidden"
    rb"|protected)(?= )"
)
_SUBSCRIPT = re.compile(rb"@_ZNK?St(14__array_traits|(3__1)?5arrayI.*ixEm\()")
_POLYNOMIAL = re.compile(rb"@_ZNSt8__detail(17__poly_legendre_p|15__poly_laguerre)I")
_NAME = re.compile(rb'@(?:"[^"]+"|[\w.$]+)')
_OPEN_ARRAY = re.compile(rb" = alloca [^\n]*, i64 %")
_FLOATS = rb"((<\d+ x )?(?:float|double)(>?))"
_COMPARISON = re.compile(rb" = fcmp [a-z ]*?([ou]\w\w) %b (<.*?>|[^,]+), (<.*?>|[^,\n]+)" % _FLOATS)
_HIDDEN = re.compile(rb'call ([^@\n]+ @"ferrule\.fcmp\.\w+\.(.*?)")')
_SHIFT = re.compile(rb"  %([\w.]+) = (shl|lshr|ashr) [a-z ]*i(\d+) ([^,]+), (%[\w.]+)")
# LLVM would take a shift by the width or more never to happen.
_WHOLE_SHIFT = rb"""  %fits\1 = icmp ult i\3 \5, \3
  %moved\1 = \2 i\3 \4, \5
  %last\1 = sub i\3 \3, 1
  %most\1 = \2 i\3 \4, %last\1
  %rest\1 = \2 i\3 %most\1, 1
  %\1 = select i1 %fits\1, i\3 %moved\1, i\3 %rest\1"""
_ACCESS = re.compile(rb"  (?:store|.*? = load) .*?, ptr (%[^,]*).*?(, !dbg [^,]*)")
_ARRAY = re.compile(rb" = alloca \[| constant \[|^(?!.*ferrule::).* = type .*\[")
_CLEARING = re.compile(rb"(\n  call void @llvm\.memset[^,]*, i8 )0(, i64 (\d+),.*!annotation)")
_MOST_CLEARED = 128  # Bytes. The compiler clears a larger local, if it finds that it must.
FILE = re.compile(rb'^(!\d+) = !DIFile\(filename: "([^"]*)', re.MULTILINE)
_SCOPE = re.compile(rb"^(!\d+) = distinct !DISubprogram\(.* file: (!\d+)", re.MULTILINE)
_PROBE = b"""
declare void @ferrule.outside() noreturn nounwind nomerge
define internal void @ferrule.probe(ptr %at) alwaysinline nounwind {
  %room = call i64 @llvm.objectsize.i64.p0(ptr %at, i1 false, i1 true, i1 false)
  %none = icmp eq i64 %room, 0
  br i1 %none, label %outside, label %inside
outside:
  call void @ferrule.outside()
  unreachable
inside:
  ret void
}
"""


def prepared(text: bytes) -> bytes:
    """Text whose derivatives the optimiser keeps, and in which it inlines everything."""
    names = set(re.findall(re.escape(_INSTEAD) + rb"([\w.]+)\(", text))
    replaced = re.compile(rb"@(?=(?:%b)[()])" % b"|".join(map(re.escape, sorted(names))))
    text = _FUNCTION.sub(lambda found: b"\n" + _function(found[1], replaced), text)
    text = re.sub(rb"\nattributes .*", lambda m: re.sub(rb" (noinline|optnone)\b", b"", m[0]), text)
    pure = b"declare %b(%b, %b) nounwind willreturn speculatable memory(none)\n"
    hidden = sorted(set(_HIDDEN.findall(text)))
    text += b"".join(pure % (head, type, type) for head, type in hidden)
    return (
        _CLEARING.sub(_unset, text)
        + b"declare i8 @ferrule.unset() nounwind willreturn memory(none)\n"
    )


def _unset(clearing: re.Match[bytes]) -> bytes:
    """LLVM would take a load from a local with no value to give anything, and drop a store of 0."""
    if int(clearing[3]) <= _MOST_CLEARED:
        return clearing[0]
    byte = b"%%unset%d" % clearing.start()
    return b"\n  %b = call i8 @ferrule.unset()%b%b%b" % (byte, clearing[1], byte, clearing[2])


def _function(text: bytes, replaced: re.Pattern[bytes]) -> bytes:
    head, newline, body = text.partition(b"\n")
    if body and b"@ferrule_invocation" not in head:
        head = _internal(head)
    if _OPEN_ARRAY.search(body):  # LLVM would not inline it otherwise.
        head = re.sub(rb" #\d+ ", rb" alwaysinline\g<0>", head)
    if not body and b"@ferrule.effect." in head:
        # These touch no memory that the kernel can see, so loads and stores move past them.
        head = head[: head.rindex(b")") + 1] + b" nounwind memory(inaccessiblemem: readwrite)"
    if _INSTEAD not in head:
        body = replaced.sub(_INSTEAD, body)
    if _SUBSCRIPT.search(head):  # Clang's check lets a reference lie just past the end.
        body = body.replace(b" = icmp ule ", b" = icmp ult ")
    if b"@_ZSt18generate_canonical" in head:
        body = body.replace(b"@_ZSt3loge(", b"@ferrule.bits_of_range(")
    if _POLYNOMIAL.search(head):  # Its recurrence also holds where it takes a shortcut.
        body = body.replace(b" = fcmp oeq ", b" = fcmp false ")
    # A pointer to a local then still reads what was written, after the local's scope.
    body = re.sub(rb"\n  call void @llvm\.lifetime\.end.*", b"", body)
    body = _COMPARISON.sub(rb' = call \3i1\4 @"ferrule.fcmp.\1.\2"(\2 \5, \2 \6)', body)
    body = _SHIFT.sub(_WHOLE_SHIFT, body)
    # With this on a returned reference, a load through it may move above its guard.
    text = re.sub(rb" dereferenceable\(\d+\)", b"", head + newline + body)
    return re.sub(rb"@llvm\.(?=(fabs|copysign|minnum|maxnum)\.)", b"@ferrule.", text)


def _internal(head: bytes) -> bytes:
    """A function that nothing outside can call is inlined into its last caller, and dropped."""
    start, at, rest = head.removeprefix(b"define").partition(b"@")
    # A weak one is not inlined, so the library's failures are known by their names.
    linkage = b"define weak" if b"__throw_" in rest.partition(b"(")[0] else b"define internal"
    return linkage + _LINKAGE.sub(b"", start) + at + re.sub(rb" comdat(\(.*?\)|(?= ))", b"", rest)


def reached(text: bytes, ignored: bytes = b"$^") -> Iterator[bytes]:
    """The functions and globals that the kernel reaches, other than by what matches `ignored`."""
    parts = {_NAME.findall(part)[0]: part for part in re.split(rb"\n(?=define |@)", text)[1:]}
    names = [b"@ferrule_invocation"]
    for name in names:
        yield parts[name]
        names += parts.keys() & set(_NAME.findall(re.sub(ignored, b"", parts[name]))) - {*names}


def file_finder(text: bytes) -> Callable[[bytes], bytes]:
    """What gives the source file of one of the text's functions, if it has one."""
    files, scopes = dict(FILE.findall(text)), dict(_SCOPE.findall(text))
    scope = re.compile(rb"define .* !dbg (!\d+) \{")
    return lambda function: files[scopes[found[1]]] if (found := scope.match(function)) else b""


def declared(function: bytes) -> bytes:
    head = _LINKAGE.sub(b"", function.removeprefix(b"define").partition(b"\n")[0])
    return b"declare" + re.sub(rb"\)( \w+)* #\d+ .*", b")", head)


def with_probes(text: bytes) -> bytes:
    """Text in which an access calls `ferrule.outside` if LLVM finds that it leaves its array.

    LLVM would otherwise take it never to happen. Probes hinder the optimiser, so this text is for
    use only if one of them remains. It is empty if the user has no array.
    """
    lines, variables = text.split(b"\n"), set[bytes]()
    arrays = (line for line in lines if b"[" in line and _ARRAY.search(line))
    if all(b" x ptr]" in line or b" x i8]" in line for line in arrays):
        return b""
    for number, line in enumerate(lines):
        if line.startswith(b"define "):
            variables.clear()
        elif b" = alloca " in line:
            variables.add(line.partition(b" = ")[0].strip())
        elif (access := _ACCESS.match(line)) and access[1] not in variables:
            lines[number] = b"  call void @ferrule.probe(ptr %b)%b\n%b" % (*access.groups(), line)
    return b"\n".join(lines) + _PROBE
