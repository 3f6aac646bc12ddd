"""Refuses a JAX that the runtime cannot work with, before it fails in a stranger way."""

OLDEST_JAX = (0, 10, 0)
NEWEST_TESTED_JAX = "0.12.2"
# Ends the message of an error that a change in JAX or jaxlib has caused.
REMEDY_FOR_NEW_JAX = (
    "run: pip install --upgrade ferrule, or go back to a JAX that this Ferrule is tested "
    f"with: pip install 'jax<={NEWEST_TESTED_JAX}' 'jaxlib<={NEWEST_TESTED_JAX}'"
)


def _check_installed() -> None:
    try:
        import jax
    except RuntimeError as error:  # JAX's own check, of a jaxlib too old for it or newer than it.
        raise ImportError(f"JAX cannot start: {error}; run: pip install --upgrade jax") from error
    from jaxlib import version

    if version.__version_info__ < OLDEST_JAX:
        oldest = ".".join(map(str, OLDEST_JAX))
        raise ImportError(
            f"Ferrule needs jax and jaxlib {oldest} or newer, but found jax {jax.__version__} and "
            f"jaxlib {version.__version__}; run: pip install --upgrade 'jax>={oldest}' jaxlib"
        )


_check_installed()
