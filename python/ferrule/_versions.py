"""Refuses a JAX that the runtime cannot work with, before it fails in a stranger way."""

import re

OLDEST_JAX = (0, 10, 0)
NEWEST_TESTED_JAX = "0.12.2"
# Ends the message of an error that a change in JAX or jaxlib has caused.
REMEDY_FOR_NEW_JAX = (
    "run: pip install --upgrade ferrule, or go back to a JAX that this Ferrule is tested "
    f"with: pip install 'jax<={NEWEST_TESTED_JAX}' 'jaxlib<={NEWEST_TESTED_JAX}'"
)


def _release(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version)[:3])


def check_versions(jax: str, jaxlib: str) -> None:
    """Raises `ImportError` with the remedy."""
    oldest = ".".join(map(str, OLDEST_JAX))
    if min(_release(jax), _release(jaxlib)) < OLDEST_JAX:
        problem = f"Ferrule needs jax and jaxlib {oldest} or newer"
    elif _release(jaxlib) > _release(jax) or _release(jaxlib)[:2] != _release(jax)[:2]:
        problem = "jax and jaxlib must be of one release"
    else:
        return
    raise ImportError(
        f"{problem}, but found jax {jax} and jaxlib {jaxlib}; "
        f"run: pip install --upgrade 'jax>={oldest}' jaxlib"
    )


def _check_installed() -> None:
    import jaxlib.version

    try:
        import jax
    except RuntimeError as error:  # JAX's own check of jaxlib.
        raise ImportError(f"JAX cannot start: {error}; run: pip install --upgrade jax") from error
    check_versions(jax.__version__, jaxlib.version.__version__)


_check_installed()
