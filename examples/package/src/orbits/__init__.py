"""Kepler's equation as a JAX op."""

from pathlib import Path

import ferrule

eccentric_anomaly = ferrule.load(Path(__file__).with_name("bundle")).eccentric_anomaly

__all__ = ["eccentric_anomaly"]
