"""Reads a kernel and the helpers that it calls. What is not listed here is `Unsupported`."""

import re
from collections.abc import Mapping

from ferrule._lanes import heads, idioms, records, tree
from ferrule._lanes.cursor import Cursor, Name, Type
from ferrule._lanes.scopes import Globals, Meaning, largest_number, library_name
from ferrule._lanes.tree import Expression, Local, Statement, Unsupported
from ferrule._signature.model import Signature
from ferrule._source import outline
from ferrule._source.tokens import Token, Tokens, outer, past_group, without_attributes, words

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {op: rank for rank, level in enumerate(_LEVELS, 1) for op in level.split()}
_ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=")
_LITERAL = re.compile(r"""true|false|\.?\d[^_]*|'.*'|".*\"""")
_REFUSED = (
    *("goto", "switch", "try", "throw", "asm", "__asm__", "new", "delete", "volatile"),
    *("thread_local", "reinterpret_cast", "const_cast", "__attribute__", "struct", "union"),
)


class Program:
    """The functions of a source, each read when it is first needed."""

    def __init__(self, tokens: Tokens, sizes: Mapping[str, float]) -> None:
        """`sizes` has the kernel's template values."""
        self.sizes = sizes
        for token in tokens:
            if token.text.startswith("ferrule_"):
                raise Unsupported(f"the name `{token.text}` may clash with Ferrule's", token)
        self.names = Globals(tokens)
        self.records = records.declarations(self.names.statements)
        self._read: dict[int, tree.Function | None] = {}

    def kernel(self, signature: Signature, token: Token) -> tree.Function:
        found = [
            entity.statement
            for entity in self.names.declared(signature.name)
            if entity.statement.place.namespace.path() == signature.scope
        ]
        return self._only(found, signature.name, token)

    def helper(self, name: Name, count: int) -> tree.Function:
        found = [entity.statement for entity in self.names.declared(name.path[-1])]
        return self._only([s for s in found if heads.may_take(s, count)], name.text, name.token)

    def _only(self, found: list[outline.Statement], name: str, token: Token) -> tree.Function:
        defined = [s for s in found if s.function and s.function.defined]
        if not defined:
            raise Unsupported(f"`{name}` has no definition that lanes can read", token)
        if len(defined) > 1 or any(words(s.tokens[:3]) == ["template", "<", ">"] for s in found):
            raise Unsupported(f"`{name}` is overloaded or specialised", token)
        position = defined[0].place.position
        if position not in self._read:
            self._read[position] = None
            self.names.check_usings(position)
            self._read[position] = _Parser(self, defined[0]).function()
        if function := self._read[position]:
            return function
        raise Unsupported(f"`{name}` is recursive", token)


class _Parser(Cursor):
    def __init__(self, program: Program, statement: outline.Statement) -> None:
        assert statement.function
        self._program, self._declared = program, statement.function
        opening = max(i for i, word in outer(statement.tokens) if word == "{")
        body = statement.tokens[opening:]
        for token in body:
            if token.text in _REFUSED:
                raise Unsupported(f"it uses `{token.text}`", token)
        tokens = [*statement.function.head, *without_attributes(body)]
        super().__init__(tokens, program.names, statement.place.position)
        self._returns: list[tree.Jump] = []
        self._sizes = dict(program.sizes)

    def type(self) -> Type | None:
        token, found = self.token, super().type()
        for word in re.findall(r"\w+", found.text) if found else ():
            is_class = any(records.is_class(e.statement) for e in self.names.declared(word))
            if is_class and word not in self._program.records:
                raise Unsupported(f"`{word}` is more than plain data, or has operators", token)
        return found

    def function(self) -> tree.Function:
        head = heads.read(self._declared)
        for token, meaning in heads.template_parameters(self._declared.head, self.names):
            self.declare(token, meaning)
        self.at = head.opening
        parameters, defaults = self._parameters()
        self.at = len(self._declared.head)
        body = self._body()
        for local in parameters:
            local.in_type = None  # The twin sees the original parameters, for their types.
        scope = [space.name for space in reversed(self._declared.place.namespace.chain()[:-1])]
        return tree.Function(
            head.name, parameters, defaults, body, self._returns, head=head.clone, scope=scope
        )

    def _parameters(self) -> tuple[list[Local], dict[Local, Expression]]:
        end = past_group(self.tokens, self.at)
        parameters, defaults = [], {}
        for span in heads.parameters(self.tokens, self.at):
            local = heads.parameter(self.tokens[span.start : span.equals], self)
            if span.equals < span.end:
                self.at = span.equals + 1
                defaults[local] = self._assignment()
            parameters.append(local)
        for local in parameters:
            if local.name:
                self.declare(local.token, local)
        self.at = end
        return parameters, defaults

    def _body(self) -> tree.Block:
        """A block, or one statement as a block."""
        token, statements = self.token, list[Statement]()
        with self.scope():
            if not self.accept("{"):
                return tree.Block(token, self._statement())
            while not self.accept("}"):
                statements += self._statement()
        return tree.Block(token, statements)

    def _statement(self) -> list[Statement]:
        token = self.token
        match token.text:
            case "{":
                return [self._body()]
            case ";":
                self.take()
                return []
            case "if" | "for" | "while" | "do":
                with self.scope():
                    self.take()
                    return [tree.Block(token, self._control(token))]
            case "break" | "continue" | "return":
                self.take()
                jump = tree.Jump(token, self._optional(";"))
                self._returns += [jump] * (token.text == "return")
                return [jump]
            case "using" | "typedef" | "static_assert" | "constexpr" | "static":
                return [self._compile_time()]
        start = self.at
        if declared := self.type():
            if self.peek() in ("(", "{"):
                self.at = start
                raise self.unexpected()
            return self._declarations(declared)
        value = self._expression()
        self.expect(";")
        return [idioms.statement(value, self.at)]

    def _optional(self, closer: str) -> Expression | None:
        value = None if self.peek() == closer else self._expression()
        self.expect(closer)
        return value

    def _control(self, token: Token) -> list[Statement]:
        if token.text == "do":
            body = self._body()
            self.expect("while")
            self.expect("(")
            condition = self._optional(")")
            self.expect(";")
            return [tree.Loop(token, condition, None, body, self.at, tests_first=False)]
        if token.text == "if" and self.accept("constexpr"):
            return [self._branches(token, self.group())]
        inside = self.tokens[self.at + 1 : past_group(self.tokens, self.at)]
        has_start = any(word == ";" for _, word in outer(inside))
        if token.text == "for" and not has_start:
            raise Unsupported("it has a range-based `for`", token)
        self.expect("(")
        start = self._statement() if has_start else []
        condition = self._optional(";" if token.text == "for" else ")")
        if token.text == "if":
            assert condition
            return [*start, self._branches(token, condition)]
        step = self._optional(")") if token.text == "for" else None
        body = self._body()
        return [*start, tree.Loop(token, condition, step, body, self.at)]

    def _branches(self, token: Token, condition: Expression | str) -> tree.If:
        yes = self._body()
        return tree.If(token, condition, yes, self._body() if self.accept("else") else None)

    def _compile_time(self) -> Statement:
        token = self.token
        end = next(i for i, word in outer(self.tokens, self.at) if word == ";")
        tokens = self.tokens[self.at : end]
        text, declared = words(tokens), list[tuple[Token, Meaning]]()
        if token.text == "typedef" or (token.text == "using" and text[2:3] == ["="]):
            declared = [(tokens[-1 if token.text == "typedef" else 1], Meaning.TYPE)]
            if token.text == "typedef" and any(word == "," for _, word in outer(tokens)):
                raise self.unexpected()
        elif token.text == "using":
            self.names.check_using(tokens)
        elif token.text != "static_assert":
            variable = any(isinstance(self.find(word), Local) for word in text)
            if "constexpr" not in text and ("const" not in text or variable):
                raise Unsupported("it has a `static` variable", token)
            declared = [(name, Meaning.CONSTANT) for name in heads.declared_names(tokens)]
        statement = tree.Verbatim(token, self.verbatim(end + 1))
        for name, meaning in declared:
            self.declare(name, meaning)
            self._sizes[name.text] = largest_number(tokens)
        return statement

    def _declarations(self, declared: Type) -> list[Statement]:
        statements: list[Statement] = []
        while True:
            if self.peek() == "*":
                raise Unsupported("it has a pointer", self.token)
            reference = self.accept("&") or self.accept("&&")
            if self.accept("["):
                statements.append(self._unpack(declared, reference))
            else:
                local = Local(self.take(), declared.text, declared.const, reference)
                extents = []
                while self.peek() == "[":
                    extents.append(self.group())
                self.declare(local.token, local)
                statements.append(tree.Declare(local.token, local, extents, self._initialiser()))
            if not self.accept(","):
                self.expect(";")
                return statements

    def _unpack(self, declared: Type, reference: bool) -> Statement:
        names = [Local(self.take(), const=declared.const, reference=reference)]
        while self.accept(","):
            names.append(Local(self.take(), const=declared.const, reference=reference))
        self.expect("]")
        self.expect("=")
        value = self._assignment()
        for local in names:
            self.declare(local.token, local)
        return tree.Unpack(value.token, names, value)

    def _initialiser(self) -> Expression | None:
        token = self.token
        if self.accept("("):
            if items := self._list(")"):
                return tree.Braces(token, items)
            raise self.unexpected()
        return self._assignment() if self.accept("=") or self.peek() == "{" else None

    def _list(self, closer: str) -> list[Expression]:
        items = []
        while not self.accept(closer):
            items.append(self._assignment())
            if self.peek() != closer:
                self.expect(",")
        return items

    def _expression(self) -> Expression:
        value = self._assignment()
        while self.peek() == ",":
            value = tree.Binary(self.take(), ",", value, self._assignment())
        return value

    def _assignment(self) -> Expression:
        token = self.token
        if self.accept("{"):
            return tree.Braces(token, self._list("}"))
        left = self._binary(1)
        token, (operator, count) = self.token, self.operator()
        if self.accept("?"):
            yes = self._expression()
            self.expect(":")
            return tree.Choice(token, left, yes, self._assignment())
        if operator in _ASSIGNMENTS:
            self.at += count
            return tree.Assign(token, operator[:-1], left, self._assignment())
        return left

    def _binary(self, weakest: int) -> Expression:
        left = self._unary()
        while True:
            token, (operator, count) = self.token, self.operator()
            rank = _PRECEDENCE.get(operator, 0)
            if rank < weakest:
                return left
            self.at += count
            left = tree.Binary(token, operator, left, self._binary(rank + 1))

    def _unary(self) -> Expression:
        token, (operator, count) = self.token, self.operator()
        if operator == "*":
            raise Unsupported("it has a pointer", token)
        if operator in ("++", "--", "+", "-", "!", "~", "&"):
            self.at += count
            if count == 2:
                return tree.Assign(token, operator[0], self._unary(), tree.Fixed(token, "1"))
            return tree.Unary(token, operator, self._unary())
        start = self.at
        if self.accept("(") and (target := self.type()) and self.accept(")"):
            return tree.Cast(token, target.text, self._unary())
        self.at = start
        return self._postfix(self._primary())

    def _postfix(self, value: Expression) -> Expression:
        while True:
            token, (operator, count) = self.token, self.operator()
            if self.accept("("):
                value = tree.Apply(token, value, self._list(")"))
            elif self.accept("["):
                value = tree.Apply(token, value, [self._expression()])
                self.expect("]")
            elif self.accept("."):
                name = self.take().text
                if self.accept("("):
                    value = tree.Method(token, value, name, self._list(")"))
                elif self._program.records and name not in ("template", "tile"):
                    value = tree.Member(token, value, name)
                else:
                    raise Unsupported(f"it uses the member `{name}`", token)
            elif operator in ("++", "--"):
                self.at += count
                value = tree.Assign(token, operator[0], value, tree.Fixed(token, "1"), postfix=True)
            else:
                return value

    def _primary(self) -> Expression:
        token = self.token
        if _LITERAL.fullmatch(token.text):
            text = self.take().text
            while text[-1] == '"' and self.peek().startswith('"'):
                text += f" {self.take().text}"
            return tree.Fixed(token, text, largest_number([token]))
        if self.accept("("):
            value = self._expression()
            self.expect(")")
            return value
        if token.text == "[":
            return self._lambda()
        if token.text == "sizeof" and self.peek(1) == "(":
            return tree.Fixed(token, self.take().text + self.group())
        if self.accept("static_cast"):
            self.expect("<")
            if not (target := self.type()):
                raise self.unexpected()
            self.expect(">")
            return self._construct(token, target)
        if target := self.type():
            return self._construct(token, target)
        return self._named(self.name())

    def _construct(self, token: Token, target: Type) -> Expression:
        if self.peek() not in ("(", "{"):
            raise self.unexpected()
        items = self._list(")" if self.take().text == "(" else "}")
        return tree.Cast(token, target.text, tree.Braces(token, items))

    def _named(self, name: Name) -> Expression:
        token, meaning = name.token, name.meaning
        if isinstance(meaning, Local):
            self.use(meaning)
            return tree.Use(token, meaning)
        if meaning in (Meaning.CONSTANT, Meaning.CONSTANT_CALL):
            call = self.group() if meaning is Meaning.CONSTANT_CALL and self.peek() == "(" else ""
            return tree.Fixed(
                token, f"ferrule_lanes::constant({name.text}{call})", self._size_of(name)
            )
        if meaning is Meaning.UNKNOWN or not self.accept("("):
            raise Unsupported(f"lanes do not know `{name.text}`", token)
        arguments = self._list(")")
        if meaning is Meaning.LIBRARY:
            if name.template:
                target = name.template[1:-1]
                arguments = [tree.Cast(token, target, argument) for argument in arguments]
            return tree.Library(token, name.text, library_name(name.path[-1]), arguments)
        function = self._program.helper(name, len(arguments))
        return tree.Call(token, name.qualified, name.template, function, arguments)

    def _size_of(self, name: Name) -> float:
        declared = (e.statement.tokens for e in self.names.declared(name.path[-1]))
        return self._sizes.get(name.text, max(map(largest_number, declared), default=0))

    def _lambda(self) -> Expression:
        token, end = self.token, past_group(self.tokens, self.at)
        captures = words(self.tokens[self.at + 1 : end - 1])
        if "=" in captures[1:]:
            raise Unsupported("a lambda's capture has an initialiser", token)
        self.at, outer_returns, self._returns = end, self._returns, []
        self.lambdas.append((len(self.scopes), []))
        with self.scope():
            parameters, defaults = self._parameters() if self.peek() == "(" else ([], {})
            result = self.type() if self.accept("->") else None
            if self.peek() != "{":
                raise self.unexpected()
            body = self._body()
        captured = self.lambdas.pop()[1]
        returns, self._returns = self._returns, outer_returns
        written = result.text if result and result.text != "auto" else ""
        function = tree.Function(token, parameters, defaults, body, returns, written)
        pairs = list(zip(["", *captures], captures, strict=False))
        by_reference = {word for before, word in pairs if before == "&"}
        by_value = {word for before, word in pairs if before != "&"}
        copied = [
            local
            for local in captured
            if local.name in by_value or ("=" in captures and local.name not in by_reference)
        ]
        return tree.Lambda(token, function, copied)
