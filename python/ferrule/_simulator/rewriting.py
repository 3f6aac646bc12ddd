"""Turns preprocessed CUDA into C++ over the names in `ferrule/cudasim/launch.h`.

No edit adds or removes a line, so the compiler's messages and debug information stay true.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ferrule._errors import CompileError
from ferrule._paths import include_dir
from ferrule._simulator import lacks
from ferrule._simulator.tokens import Token, Tokens, stretches, tokens_of

_SIM = "::ferrule::cudasim::"
_DEVICE_CODE = re.compile(r"__(?:global|device|shared|constant|managed)__")
_VARIABLE_MARKERS = ("__device__", "__constant__", "__managed__")
_ATTRIBUTES = ("__attribute__", "alignas", "__launch_bounds__", "decltype", "__typeof__")
_KEYWORDS = {"return", "else", "do", "if", "while", "for", "switch", "constexpr", "case", "throw"}
# After anything else, `(void*)` could be a parameter list.
_AHEAD_OF_CAST = ("(", ",", "=", "{", "?", ":", "return")
_IN_PAIR = re.compile('[^;"}]')  # The tokens that do not end what a string is paired with.
_ENDS_CALLEE = r">\(|>>(?!>* ?[{;])"  # Not a trailing return type, as in `-> A<B<C>> {`.
_RELEASED_STATE = "state.value().release()"

HANDLER_PREFIX, LEGACY = "ferrule_cudasim_handler_", "(legacy)"
_EXPORT = 'extern "C" __attribute__((weak, visibility("default"))) void* const'
# What XLA_FFI_DEFINE_HANDLER_SYMBOL and XLA_FFI_DEFINE_HANDLER give, and the legacy signature.
_HANDLER = re.compile(
    r"^(?!static).*XLA_FFI_Error ?\* ?(\w+) ?\( ?XLA_FFI_CallFrame[^,]*$"
    r"|XLA_FFI_Handler ?\* ?(\w+) ?= ?\+ ?\["
    r"| (?P<legacy>\w+) ?\([^,(]*[Ss]tream[^,]*, ?void ?\* ?\*[^,]*, ?(?:const char|char const) ?\*"
    r"[^,]*,[^,]*(?:,[^,]*Status[^,]*)?$"
)


@dataclass(frozen=True)
class Rewritten:
    text: str
    handlers: list[tuple[str, list[str]]]
    """Each XLA handler, with the names that its definition uses, or else `LEGACY`."""
    pairs: list[tuple[str, str]]
    """Each string with each name that it is paired with, as in `dict["name"] = f(Handler)`."""
    has_volatile: bool
    """Whether the user's device code may rely on a warp's lanes moving in step."""
    files: list[str]


def rewrite(text: str) -> Rewritten:
    parts = list(stretches(text))
    on_device = {p.file for p in parts if _DEVICE_CODE.search(text, p.start, p.end)}
    # GCC marks what a macro gives as it does the macro's own file, so a file's start decides.
    starts = {p.file: p for p in reversed(parts)}.values()
    plain = {p.file for p in starts if "3" not in p.flags and not p.file.startswith("<")}
    own = str(include_dir())
    plain = {file for file in plain if not file.startswith(own) or "/ferrule/cuda/" in file}
    files = {file for file in plain | on_device if not lacks.is_scaffolding(file)}
    tokens = Tokens(tokens_of(text, [p for p in parts if p.file in files]))
    rewriter = _Rewriter(tokens, on_device)
    rewriter.run()
    found = list(_handlers(tokens))
    for name, end in {name: end for name, _, end in reversed(found)}.items():
        rewriter.after[end] += f" {_EXPORT} {HANDLER_PREFIX}{name} = (void*){name};"
    pieces, done = [], 0
    for i in sorted({*rewriter.before, *rewriter.instead, *rewriter.after}):
        token = tokens[i]
        pieces += [text[done : token.start], rewriter.before[i]]
        pieces += [rewriter.instead.get(i, token.text), rewriter.after[i]]
        done = token.end
    result = "".join([*pieces, text[done:]])
    result = result.replace(f"= {_RELEASED_STATE};", f"= {_SIM}adopt({_RELEASED_STATE});")
    users = {file for file in files if not file.startswith(own)}
    has_volatile = any(
        token.text == "volatile" and token.file in users and not tokens[i - 1].text.count("asm")
        for i, token in enumerate(tokens.all)
    )
    handlers = [(name, uses) for name, uses, _ in found]
    return Rewritten(result, handlers, list(_pairs(tokens)), has_volatile, sorted(users))


def _pairs(tokens: Tokens) -> Iterator[tuple[str, str]]:
    for i, string in enumerate(tokens.all):
        if string.text[0] == '"' and (tokens.are(i + 1, ",") or tokens.are(i + 1, "]", "=")):
            start = next(k for k in itertools.count(i, -1) if tokens[k - 1].text[:1] != '"')
            name = "".join(each.text[1:-1] for each in tokens.all[start : i + 1])
            rest = (tokens[k].text for k in itertools.count(i + 1))
            yield from ((name, text) for text in itertools.takewhile(_IN_PAIR.match, rest))


def _handlers(tokens: Tokens, start: int = 0) -> Iterator[tuple[str, list[str], int]]:
    """Of each handler that a namespace defines: its name, the names that it uses, and its end."""
    for i in (i for i in tokens.forward(start) if tokens.are(i, "{")):
        head, end = tokens.spell(_statement_start(tokens, i), i), tokens.partner.get(i, i)
        if re.search(r'\bnamespace\b|"C"$', head):
            yield from _handlers(tokens, i + 1)
        elif not re.search(r"\btemplate\b", head) and (match := _HANDLER.search(head)):
            uses = sorted({token.text for token in tokens.all[i:end] if token.is_name})
            name = next(filter(None, match.groups()))
            yield name, [LEGACY] if match["legacy"] else uses, end + tokens.are(end + 1, ";")


def _statement_start(tokens: Tokens, i: int) -> int:
    start = i
    for k in tokens.backward(i - 1):
        if tokens[k].text in (";", "}", ":"):
            break
        start = min(k, tokens.partner.get(k, k))
    return start


def _error(token: Token, message: str) -> CompileError:
    return CompileError(f"{token.file}:{token.line}: {message}")


class _Rewriter:
    """Collects edits, by the index of the token that each touches."""

    def __init__(self, tokens: Tokens, files_with_device_code: set[str]) -> None:
        self.tokens = tokens
        self.device_files = files_with_device_code
        self.before: dict[int, str] = defaultdict(str)
        self.instead: dict[int, str] = {}
        self.after: dict[int, str] = defaultdict(str)
        self.kernel_end = -1
        self.declared_end = -1

    def run(self) -> None:
        tokens = self.tokens
        erases_kernels = any(token.text == "cudaLaunchKernel" for token in tokens.all)
        templates: set[str] = set()
        for i, token in enumerate(tokens.all):
            text = token.text
            if text == "__global__":
                self._kernel(i)
            elif text == "__shared__":
                self._shared(i)
            elif text in _VARIABLE_MARKERS:
                self._variable(i)
            elif text == "<" and tokens.are(i, *"<<<") and not tokens.are(i - 1, "operator"):
                self._launch(i)
            elif text == "__launch_bounds__":
                self._erase(i, tokens.partner.get(i + 1, i) + 1)
            elif text == "__noinline__" and tokens[i - 1].text not in ("(", ",", "::"):
                self.instead[i] = "__attribute__((noinline))"
            elif text == "return" and tokens.are(i + 1, ";") and token.file in self.device_files:
                self.before[i] += f"{{ {_SIM}returning(); "
                self.after[i + 1] += " }"
            elif text == "void" and erases_kernels:
                self._cast(i)
            elif text in ("asm", "__asm", "__asm__"):
                self._assembly(i)
            elif text == "template" and tokens.are(i + 1, "<"):
                templates.add(tokens[(tokens.find(i, lambda text: text in "({;") or 0) - 1].text)
            elif text in templates and tokens[i - 1].text in (".", "->") and self._is_call(i):
                self.before[i] += "template "  # nvcc does not ask for it.

    def _erase(self, start: int, stop: int) -> None:
        self.instead.update(dict.fromkeys(range(start, stop), ""))

    def _assembly(self, i: int) -> None:
        opener = self.tokens.find(i, lambda text: text == "(") or i
        code = self.tokens.all[opener : self.tokens.partner.get(opener, opener)]
        # Every PTX instruction ends with a semicolon. An empty statement is a compiler barrier.
        if any(token.text.endswith('"') and ";" in token.text for token in code):
            raise _error(self.tokens[i], lacks.message("inline PTX (asm)"))

    def _kernel(self, i: int) -> None:
        tokens = self.tokens
        self.instead[i] = "FERRULE_CUDASIM_KERNEL"
        body = tokens.find(i, lambda text: text in "{;")
        # The braces of a `requires` expression come before those of the body.
        while body is not None and tokens.are(tokens.partner.get(body, body) + 1, "{"):
            body = tokens.partner.get(body, body) + 1
        if body is None or not tokens.are(body, "{") or body not in tokens.partner:
            return
        bounds = ""
        for k in range(_statement_start(tokens, i), body):
            if tokens.are(k, "__launch_bounds__", "("):
                bounds = tokens.spell(k + 2, tokens.partner[k + 1])
        self.kernel_end = tokens.partner[body]
        self.after[body] += (
            f" {_SIM}run_kernel(__func__, {_SIM}launch_bounds({bounds}), [=]() mutable -> void {{"
        )
        self.before[self.kernel_end] += "}); "

    def _launch(self, i: int) -> None:
        """`kernel<<<config>>>(arguments)` becomes `(Configuration(config), kernel(arguments))`."""
        tokens = self.tokens
        if i < self.kernel_end:
            raise _error(tokens[i], lacks.message("launches from a kernel (dynamic parallelism)"))
        close = None
        for k in tokens.forward(i + 3):
            if tokens.are(k, ";") or tokens.are(k, *"<<<"):
                break
            # Template arguments in the configuration can look the same, so the last one counts.
            close = k if tokens.are(k, *">>>(") else close
        start = self._callee_start(i - 1)
        if close is None or start == i or close + 3 not in tokens.partner:
            raise _error(tokens[i], "expected a launch, as in kernel<<<blocks, threads>>>(...)")
        first = tokens[start]
        self._erase(start, i + 3)
        self._erase(close, close + 3)
        self.instead[start] = f'({_SIM}Configuration({{"{first.file}", {first.line}}}, '
        self.instead[close] = f"), {tokens.spell(start, i)}"
        self.after[tokens.partner[close + 3]] += ")"

    def _callee_start(self, i: int) -> int:
        """The start of the postfix expression that ends at `i`."""
        tokens = self.tokens

        def ends_operand(k: int) -> bool:
            token = tokens[k]
            return token.text in (">", "]") or (token.is_name and token.text not in _KEYWORDS)

        while True:
            text = tokens[i].text
            if text == ">":
                depth = 0
                for k in tokens.backward(i):
                    depth += {">": 1, "<": -1}.get(tokens[k].text, 0)
                    if depth == 0:
                        break
                i = k - 1
            elif text in (")", "]") and i in tokens.partner:
                i = tokens.partner[i] - 1
                if text == ")" and not ends_operand(i):
                    return i + 1
            elif tokens[i].is_name:
                i -= 1 + tokens.are(i - 1, "template")
                if tokens[i].text not in ("::", ".", "->"):
                    return i + 1
                if tokens.are(i, "::") and not ends_operand(i - 1):
                    return i
                i -= 1
            else:
                return i + 1

    def _cast(self, i: int) -> None:
        """Has a cast of a name to `void*` go through `Erased`, in case the name is a kernel's."""
        tokens = self.tokens
        opener = i - 1 - tokens.are(i - 1, "const")
        star = i + 1 + tokens.are(i + 1, "const")
        operand = star + 2
        while tokens[operand].text in ("(", "&", "::"):
            operand += 1
        if not tokens.are(star, "*") or not tokens[operand].is_name:
            return
        previous = tokens[opener - 1]
        if tokens.are(opener, "<") and previous.text == "reinterpret_cast":
            closer = tokens.partner.get(star + 2)
            if closer is not None:
                self.instead[opener - 1] = "static_cast"
                self.before[star + 2] += f"(({_SIM}Erased)"
                self.after[closer] += ")"
        elif (
            tokens.are(opener, "(")
            and tokens.are(star + 1, ")")
            and previous.text in _AHEAD_OF_CAST
        ):
            self.after[star + 1] += f"({_SIM}Erased)"

    def _declarators(self, start: int) -> tuple[list[int], int | None]:
        """The names that a declaration of variables declares, and its `;`. None for a function."""
        tokens = self.tokens
        names: list[int] = []
        name, depth, settled, in_initialiser = None, 0, False, False
        for k in tokens.forward(start):
            text, previous = tokens[k].text, tokens[k - 1].text
            if text == ";" or (text == "," and depth == 0):
                if name is not None:
                    names.append(name)
                if text == ";":
                    return names, k
                name, settled, in_initialiser = None, False, False
            elif text in "<>" and (not in_initialiser or depth or self._opens_arguments(k)):
                depth += 1 if text == "<" else -1
            elif depth or settled or previous in _ATTRIBUTES or text in _ATTRIBUTES:
                in_initialiser |= text == "=" and not depth
            elif text == "(" and tokens.are(k + 1, "*") and tokens[k + 2].is_name:
                name, settled = k + 2, True
            elif text in ("(", "operator", "->", "mutable"):
                break
            elif text == "{" and {previous, tokens[k - 2].text} & {"struct", "union", "class"}:
                name = None
            elif text in ("[", "=", "{") and not tokens.are(k + 1, "["):
                if name is None:
                    break
                settled, in_initialiser = True, text == "="
            elif tokens[k].is_name and text not in ("__shared__", *_VARIABLE_MARKERS):
                name = k
        return [], None

    def _opens_arguments(self, i: int) -> bool:
        """Whether the `<` at `i`, in an initialiser, has a `>` to match."""
        closer = self.tokens.find(i, lambda text: text in ">;=")
        return self.tokens.are(i, "<") and closer is not None and self.tokens.are(closer, ">")

    def _is_call(self, i: int) -> bool:
        """Whether `i` is a name that template arguments and a call follow."""
        closer = self.tokens.find(i, lambda text: text in ";&|?>") or i
        opens = self.tokens[i].is_name and self.tokens.are(i + 1, "<")
        return opens and bool(re.match(_ENDS_CALLEE, self.tokens.spell(closer, closer + 6)))

    def _variable(self, i: int) -> None:
        tokens = self.tokens
        self.instead[i] = ""
        if i < self.declared_end or tokens.are(i - 1, "]"):
            return
        names, end = self._declarators(i)
        start = _statement_start(tokens, i)
        words = {tokens[k].text for k in range(start, names[0] if names else start)}
        if end is None or not names or words & {"constexpr", "__shared__", "extern"}:
            return
        self.declared_end = end
        if "template" in words:
            raise _error(tokens[i], lacks.message("templates of device variables"))
        # The padding that this leaves lets an overrun show, where it would reach the next variable.
        self.instead[i] = "__attribute__((aligned(256)))"
        managed = str("__managed__" in words).lower()
        for k in names:
            name = tokens[k].text
            if not tokens.are(k - 1, "::"):
                self.after[end] += (
                    f" static const bool ferrule_declared_{name} = {_SIM}declare_variable("
                    f'(void*)__builtin_addressof({name}), sizeof({name}), "{name}", {managed});'
                )

    def _shared(self, i: int) -> None:
        """The declaration becomes a typedef, and each name a reference to the simulator's memory.

        The references are static, so that lambdas use them without capture, as in CUDA.
        """
        tokens = self.tokens
        start = _statement_start(tokens, i)
        names, end = self._declarators(start)
        if end is None or not names:
            raise _error(tokens[i], "expected a variable after __shared__")
        dynamic = False
        for k in itertools.takewhile(lambda k: k <= end, tokens.forward(start)):
            text = tokens[k].text
            dynamic |= text == "extern"
            if text in ("static", "extern"):
                self.instead[k] = ""
            elif text in ("alignas", "__attribute__"):
                # Each variable starts a page, which is alignment enough.
                self._erase(k, tokens.partner.get(k + 1, k) + 1)
            elif text == "=":
                raise _error(tokens[k], "a __shared__ variable cannot have an initialiser")
        self.instead[i] = "typedef"
        for k in names:
            name = tokens[k].text
            kind, region = f"ferrule_type_{name}", f"ferrule_shared_{name}"
            made = "dynamic_shared()" if dynamic else f'declare_shared<{kind}>("{name}")'
            self.instead[k] = kind
            self.after[end] += (
                f" static {_SIM}Region* const {region} = {_SIM}{made};"
                f" static {kind}& {name} = *static_cast<{kind}*>({_SIM}shared_data({region}));"
                f" const bool ferrule_used_{name} = {_SIM}use_shared({region});"
            )
