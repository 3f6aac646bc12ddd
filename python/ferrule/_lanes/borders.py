"""Scalar tests that decide a condition on coordinates for a whole gang, away from the borders."""

from ferrule._lanes.state import L, Spread, Sure, Value


def compared(operator: str, left: Value, right: Value) -> Sure | None:
    if {left.spread, right.spread} != {Spread.UNIFORM, Spread.RAMP}:
        return None

    def below(a: Value, b: Value, or_equal: str = "false") -> str:
        return f"{L}surely_below<{or_equal}>({a.text}, {b.text})"

    less = Sure(below(left, right), below(right, left, "true"))
    more = Sure(below(right, left), below(left, right, "true"))
    equal = Sure(never=f"({less.always} || {more.always})")
    tests = {"<": less, ">": more, "==": equal}
    tests |= {">=": negated(less), "<=": negated(more), "!=": negated(equal)}
    return tests.get(operator)


def negated(sure: Sure) -> Sure:
    return Sure(sure.never, sure.always)


def combined(operator: str, left: Value, right: Value) -> Sure | None:
    """For `&&` and `||`."""
    if not (left.sure or right.sure):
        return None
    a, b = _of(left), _of(right)
    other = "||" if operator == "&&" else "&&"
    return Sure(f"({a.always} {operator} {b.always})", f"({a.never} {other} {b.never})")


def _of(condition: Value) -> Sure:
    if condition.spread:
        return condition.sure or Sure()
    return Sure(f"static_cast<bool>({condition.text})", f"!({condition.text})")
