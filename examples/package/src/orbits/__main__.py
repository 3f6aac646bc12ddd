"""`python -m orbits` checks the installed op and its gradient against Kepler's equation."""

import jax
import numpy as np

from orbits import eccentric_anomaly

mean, ecc = np.linspace(0, 6, 100, dtype=np.float32), 0.3
anomaly = np.asarray(eccentric_anomaly(mean, ecc))
slope = jax.vmap(jax.grad(eccentric_anomaly), (0, None))(mean, ecc)
np.testing.assert_allclose(anomaly - ecc * np.sin(anomaly), mean, atol=1e-5)
np.testing.assert_allclose(slope, 1 / (1 - ecc * np.cos(anomaly)), rtol=1e-4)
print("orbits: the op and its gradient satisfy Kepler's equation")
