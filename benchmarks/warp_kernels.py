"""The headline kernels in NVIDIA Warp, called through its own `jax_kernel`."""

import jax
import jax.numpy as jnp
import warp as wp

wp.config.log_level = wp.LOG_WARNING

Floats = wp.array[float]
Floats2 = wp.array2d[float]
Floats3 = wp.array3d[float]
SOFTNESS = 0.03


@wp.kernel(enable_backward=False)
def _kepler(mean: Floats, ecc: Floats, anomaly: Floats) -> None:
    i = wp.tid()
    m, c = mean[i], ecc[i]
    e = m
    for _step in range(8):
        e -= (e - c * wp.sin(e) - m) / (1.0 - c * wp.cos(e))
    anomaly[i] = e


@wp.kernel(enable_backward=False)
def _rms_norm(x: Floats2, weight: Floats, y: Floats2) -> None:
    row = wp.tid()
    squares = float(0)
    for i in range(x.shape[1]):
        squares += x[row, i] * x[row, i]
    scale = 1.0 / wp.sqrt(squares / float(x.shape[1]) + 1e-6)
    for i in range(x.shape[1]):
        y[row, i] = x[row, i] * scale * weight[i]


@wp.kernel(enable_backward=False)
def _index_add(rows: Floats2, index: wp.array[int], table: Floats2) -> None:
    i = wp.tid()
    for j in range(rows.shape[1]):
        wp.atomic_add(table, index[i], j, rows[i, j])


@wp.kernel(enable_backward=False)
def _hillshade(
    z: Floats2, azimuth: Floats, altitude: Floats, dx: float, dy: float, shade: Floats3
) -> None:
    sun, i, j = wp.tid()
    north, south = wp.max(i - 1, 0), wp.min(i + 1, z.shape[0] - 1)
    west, east = wp.max(j - 1, 0), wp.min(j + 1, z.shape[1] - 1)
    p = (z[i, east] - z[i, west]) / (dx * float(east - west))
    q = (z[north, j] - z[south, j]) / (dy * float(south - north))
    bearing, lift = wp.radians(azimuth[sun]), wp.radians(altitude[sun])
    facing = wp.sin(lift) - wp.cos(lift) * (p * wp.sin(bearing) + q * wp.cos(bearing))
    shade[sun, i, j] = facing / wp.sqrt(1.0 + p * p + q * q)


@wp.kernel(enable_backward=False)
def _sunlight(
    z: Floats2,
    peak: Floats,
    azimuth: Floats,
    altitude: Floats,
    dx: float,
    dy: float,
    light: Floats3,
) -> None:
    sun, i, j = wp.tid()
    stride, bearing = wp.min(dx, dy), wp.radians(azimuth[sun])
    south, east = -wp.cos(bearing) * stride / dy, wp.sin(bearing) * stride / dx
    slope = wp.tan(wp.radians(altitude[sun])) + SOFTNESS / 2.0
    start, seen, step = z[i, j], float(1), float(1)
    while seen > 0.0:
        distance, down, across = step * stride, wp.floor(step * south), wp.floor(step * east)
        row, column = i + int(down), j + int(across)
        if row < 0 or row >= z.shape[0] - 1 or column < 0 or column >= z.shape[1] - 1:
            break
        if start + distance * (slope - SOFTNESS) > peak[0]:
            break
        upper = wp.lerp(z[row, column], z[row, column + 1], step * east - across)
        lower = wp.lerp(z[row + 1, column], z[row + 1, column + 1], step * east - across)
        ground = wp.lerp(upper, lower, step * south - down)
        seen = wp.min(seen, (start + distance * slope - ground) / (distance * SOFTNESS))
        step += 1.0
    light[sun, i, j] = wp.max(seen, 0.0)


def kepler(mean: jax.Array, ecc: jax.Array) -> jax.Array:
    return wp.jax_kernel(_kepler)(mean, ecc)[0]


def rms_norm(x: jax.Array, weight: jax.Array) -> jax.Array:
    return wp.jax_kernel(_rms_norm)(x, weight, launch_dims=x.shape[0], output_dims=x.shape)[0]


def index_add(rows: jax.Array, index: jax.Array, n: int) -> jax.Array:
    kernel = wp.jax_kernel(_index_add, in_out_argnames=["table"])
    return kernel(rows, index, jnp.zeros((n, rows.shape[1])), launch_dims=rows.shape[0])[0]


def hillshade(height: jax.Array, *sun: jax.Array, dx: float, dy: float) -> jax.Array:
    cells = (*sun[0].shape, *height.shape)
    return wp.jax_kernel(_hillshade)(height, *sun, dx, dy, launch_dims=cells)[0]


def sunlight(
    height: jax.Array, peak: jax.Array, *sun: jax.Array, dx: float, dy: float
) -> jax.Array:
    cells = (*sun[0].shape, *height.shape)
    return wp.jax_kernel(_sunlight)(height, peak[None], *sun, dx, dy, launch_dims=cells)[0]
