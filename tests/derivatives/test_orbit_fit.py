"""The example recovers the orbits that made its data."""

from pathlib import Path

from processes import run_python

SCRIPT = """
import runpy, sys
import numpy as np
fit = runpy.run_path(sys.argv[1])
found = fit["main"](sys.argv[2])
truth = fit["TRUTH"]
np.testing.assert_allclose(found.period, truth.period, rtol=0.01)
np.testing.assert_allclose(found.amplitude, truth.amplitude, atol=2)
np.testing.assert_allclose(found.ecc, truth.ecc, atol=0.05)
"""


def test_the_fit_finds_both_planets_and_plots_them(tmp_path):
    example = Path(__file__).parents[2] / "examples" / "orbit_fit.py"
    run_python(SCRIPT, str(example), str(tmp_path / "fit.png"))
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
