"""Lights a real elevation map through a winter's day, with the kernels of terrain.cc.

Usage: python examples/terrain.py [picture.png]
"""

import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib import cbook, colors
from matplotlib.figure import Figure

import ferrule

LATITUDE = np.radians(36.59)
METRES_PER_DEGREE = 111_200
EXAGGERATION = 2.0
SOFTNESS = 0.03
HOURS = np.array([8.0, 9.25, 11.0, 13.0, 14.75, 16.0])

ops = ferrule.load(Path(__file__).with_suffix(".cc"))


class Terrain(NamedTuple):
    height: jax.Array
    dx: float
    dy: float


def jacksboro_fault() -> Terrain:
    """The Cumberland Mountains of Tennessee, from matplotlib's sample data, in metres."""
    with cbook.get_sample_data("jacksboro_fault_dem.npz") as dem:
        dx = float(dem["dx"] * METRES_PER_DEGREE * np.cos(LATITUDE))
        dy = float(dem["dy"] * METRES_PER_DEGREE)
        return Terrain(jnp.asarray(dem["elevation"] * EXAGGERATION, jnp.float32), dx, dy)


def winter_sun(hours: np.ndarray) -> tuple[jax.Array, jax.Array]:
    """Azimuth and altitude, in degrees, at each solar time on the December solstice."""
    declination, angle = np.radians(-23.44), np.radians(15 * (hours - 12))
    along = np.cos(declination) * np.cos(angle)
    east = -np.cos(declination) * np.sin(angle)
    north = np.cos(LATITUDE) * np.sin(declination) - np.sin(LATITUDE) * along
    up = np.sin(LATITUDE) * np.sin(declination) + np.cos(LATITUDE) * along
    azimuth, altitude = np.degrees(np.arctan2(east, north)) % 360, np.degrees(np.arcsin(up))
    return jnp.asarray(azimuth, jnp.float32), jnp.asarray(altitude, jnp.float32)


def hillshade_jnp(
    height: jax.Array, azimuth: jax.Array, altitude: jax.Array, *, dx: float, dy: float
) -> jax.Array:
    rise_north, rise_east = jnp.gradient(height, -dy, dx)
    bearing, lift = jnp.radians(azimuth), jnp.radians(altitude)
    towards = rise_east * jnp.sin(bearing) + rise_north * jnp.cos(bearing)
    return (jnp.sin(lift) - jnp.cos(lift) * towards) * jax.lax.rsqrt(
        1 + rise_east**2 + rise_north**2
    )


def sunlight_jnp(
    height: jax.Array,
    peak: jax.Array,
    azimuth: jax.Array,
    altitude: jax.Array,
    *,
    dx: float,
    dy: float,
) -> jax.Array:
    """Marches every ray at once, by shifting the map, until the lowest ray clears the peak."""
    (h, w), stride = height.shape, min(dx, dy)
    south = -jnp.cos(jnp.radians(azimuth)) * stride / dy
    east = jnp.sin(jnp.radians(azimuth)) * stride / dx
    sun_top = jnp.tan(jnp.radians(altitude)) + SOFTNESS / 2
    padded, relief = jnp.pad(height, ((h, h + 1), (w, w + 1))), peak - height.min()

    def unfinished(state: tuple[jax.Array, jax.Array]) -> jax.Array:
        step = state[0]
        on_map = (abs(step * south) < h) & (abs(step * east) < w)
        return on_map & (step * stride * (sun_top - SOFTNESS) <= relief)

    def march(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        step, seen = state
        down, across = jnp.floor(step * south).astype(int), jnp.floor(step * east).astype(int)
        shifted = jax.lax.dynamic_slice(padded, (h + down, w + across), (h + 1, w + 1))
        along = shifted[:, :-1] + (step * east - across) * (shifted[:, 1:] - shifted[:, :-1])
        ground = along[:-1] + (step * south - down) * (along[1:] - along[:-1])
        row, column = jnp.arange(h)[:, None] + down, jnp.arange(w) + across
        inside = (row >= 0) & (row < h - 1) & (column >= 0) & (column < w - 1)
        clearance = (height + step * stride * sun_top - ground) / (step * stride * SOFTNESS)
        return step + 1, jnp.where(inside, jnp.minimum(seen, clearance), seen)

    return jnp.maximum(jax.lax.while_loop(unfinished, march, (1, jnp.ones_like(height)))[1], 0)


def illuminate(
    terrain: Terrain, hillshade: Callable[..., jax.Array], sunlight: Callable[..., jax.Array]
) -> Callable[..., jax.Array]:
    """A function from the heights, and arrays of azimuths and altitudes, to direct light."""
    cell = {"dx": terrain.dx, "dy": terrain.dy}

    def one_sun(height: jax.Array, azimuth: jax.Array, altitude: jax.Array) -> jax.Array:
        shade = hillshade(height, azimuth, altitude, **cell)
        return jnp.maximum(shade, 0) * sunlight(height, height.max(), azimuth, altitude, **cell)

    return jax.jit(jax.vmap(one_sun, in_axes=(None, 0, 0)))


def draw(terrain: Terrain, direct: np.ndarray, altitudes: np.ndarray, path: Path) -> None:
    land = ["#5f8a4e", "#93a262", "#c2ad7a", "#c9b39a", "#f7f5f2"]
    level = colors.Normalize()(np.asarray(terrain.height))
    albedo = colors.LinearSegmentedColormap.from_list("land", land)(level)[..., :3] ** 2.2
    sky = np.asarray(ops.hillshade(terrain.height, 0, 90, dx=terrain.dx, dy=terrain.dy))
    figure = Figure(figsize=(13.2, 9.9), facecolor="#14171f", layout="constrained")
    figure.suptitle("The Jacksboro Fault, Tennessee, on the December solstice", color="w", size=16)
    for axes, hour, light, altitude in zip(
        figure.subplots(2, 3).flat, HOURS, direct, altitudes, strict=True
    ):
        sun = np.array([1.0, 0.95, 0.85]) * np.exp(-np.array([0, 2.2, 5.5]) / altitude)
        lit = 1.9 * light[..., None] * sun + sky[..., None] ** 3 * np.array([0.07, 0.10, 0.22])
        axes.imshow(np.clip(albedo * lit, 0, 1) ** (1 / 2.2), aspect=terrain.dy / terrain.dx)
        time = f"{int(hour):02}:{round(hour % 1 * 60):02}"
        axes.set_title(f"{time}, sun at {altitude:.0f}°", color="w")
        axes.axis("off")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def main(path: Path) -> None:
    terrain = jacksboro_fault()
    arguments = (terrain.height, *winter_sun(HOURS))
    versions = {
        "Ferrule": illuminate(terrain, ops.hillshade, ops.sunlight),
        "jax.numpy": illuminate(terrain, hillshade_jnp, sunlight_jnp),
    }
    direct, expected = (np.asarray(run(*arguments)) for run in versions.values())
    np.testing.assert_allclose(direct, expected, atol=1e-3)

    print(f"Shading and shadows on {direct.shape[1]}x{direct.shape[2]} cells, {len(HOURS)} suns")
    seconds = {}
    for name, run in versions.items():
        times = timeit.repeat(
            lambda run=run: run(*arguments).block_until_ready(), number=1, repeat=9
        )
        seconds[name] = float(np.median(times))
        print(f"  {name:10}{seconds[name] * 1e3:8.1f} ms")
    print(f"Ferrule ran {seconds['jax.numpy'] / seconds['Ferrule']:.1f}x as fast.")
    draw(terrain, direct, np.asarray(arguments[2]), path)
    print(f"Wrote {path.resolve()}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "terrain.png"))
