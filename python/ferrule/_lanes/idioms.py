"""Spells out `sincos` and `swap`, which take addresses, as assignments."""

from ferrule._lanes import tree
from ferrule._lanes.tree import Expression, Local, Statement


def statement(value: Expression, position: int) -> Statement:
    """For the expression of a statement that ends at `position`."""
    token = value.token
    held = Local(token._replace(text="ferrule_held"), last_use=position)
    kept = tree.Use(token, held)
    match value:
        case tree.Library(
            name="sincos",
            arguments=[
                angle,
                tree.Unary(operator="&", operand=tree.Use() as sine),
                tree.Unary(operator="&", operand=tree.Use() as cosine),
            ],
        ):
            first = angle
            writes: list[tuple[Expression, Expression]] = [
                (target, tree.Library(token, f"::ferrule::{name}", name, [kept]))
                for target, name in ((sine, "sin"), (cosine, "cos"))
            ]
        case tree.Library(name="swap", arguments=[first, second]) if _stay_put(first, second):
            writes = [(first, second), (second, kept)]
        case _:
            return tree.Evaluate(token, value)
    steps = (tree.Evaluate(token, tree.Assign(token, "", *pair)) for pair in writes)
    return tree.Block(token, [tree.Declare(token, held, [], first), *steps])


def _stay_put(first: Expression, second: Expression) -> bool:
    """Whether writing to one cannot change which place the other names."""
    if isinstance(first, tree.Apply) and isinstance(second, tree.Apply):
        parts = (first.target, second.target, *first.arguments, *second.arguments)
        return all(map(_is_simple, parts))
    return isinstance(first, tree.Use) and isinstance(second, tree.Use)


def _is_simple(node: Expression) -> bool:
    if isinstance(node, tree.Binary):
        return _is_simple(node.left) and _is_simple(node.right)
    return isinstance(node, tree.Use | tree.Fixed)
