"""jax.numpy under jit. Where the best form is not plain, there are several, and the fastest counts.

One form of each is also the reference that all contenders are checked against.
"""

import jax

from .. import jitted
from ..problems import Problem, Variants
from . import assorted, gathers, layers, numerics  # noqa: F401 (They register their forms.)
from .forms import FORMS

VERSION = jax.__version__


def variants(problem: Problem, gradient: bool) -> Variants:
    forms = reversed(FORMS[problem.name, gradient].items())  # Decorators apply from the last.
    return {label: jitted.compiled(f, problem, gradient) for label, f in forms}
