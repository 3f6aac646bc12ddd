"""Rendering, particles, integration, a mixture, an alignment and a product, in Numba."""

import numpy as np
from numba import prange
from numpy import float32 as f
from numpy import ndarray as Array

from ..workloads import GRID_SIDE, IMAGE_SIDE
from .common import HALF, ONE, ZERO, Vec3, dot, helper, kernel, plus, three, times, unit


@helper
def scene(p: Vec3, spheres: Array) -> f:
    nearest = p[1] + ONE
    for s in range(len(spheres)):
        d = plus(p, three(spheres, s, 0), -ONE)
        nearest = min(nearest, np.sqrt(dot(d, d)) - spheres[s, 3])
    return nearest


@helper
def scene_slope(p: Vec3, axis: Vec3, spheres: Array) -> f:
    return scene(plus(p, axis, f(0.02)), spheres) - scene(plus(p, axis, f(-0.02)), spheres)


@kernel
def sphere_trace(spheres: Array, image: Array) -> None:
    side = f(IMAGE_SIDE)
    for i in prange(IMAGE_SIDE):
        for j in range(IMAGE_SIDE):
            ray = unit(((f(j) + HALF) / side - HALF, HALF - (f(i) + HALF) / side, ONE))
            t, shade, hit = ZERO, ZERO, False
            for _ in range(64):
                d = scene(times(ray, t), spheres)
                hit = d < f(1e-3)
                t += ZERO if hit else d
                if hit or t >= 20:
                    break
            if hit:
                p = times(ray, t)
                nx = scene_slope(p, (ONE, ZERO, ZERO), spheres)
                ny = scene_slope(p, (ZERO, ONE, ZERO), spheres)
                normal = unit((nx, ny, scene_slope(p, (ZERO, ZERO, ONE), spheres)))
                for s in range(1, 6):
                    reach = f(0.15) * f(s)
                    shade += scene(plus(p, normal, reach), spheres) / reach
            image[i, j] = shade / f(5)


@kernel
def nbody(pos: Array, mass: Array, acc: Array) -> None:
    size = 128  # Bodies in the inner loop, which has no sum to keep in order and so vectorises.
    for block in prange(len(pos) // size):
        here = pos[block * size : (block + 1) * size].T.copy()
        pull = np.zeros((3, size), f)
        for j in range(len(pos)):
            there, m = three(pos, j, 0), mass[j]
            for i in range(size):
                d = there[0] - here[0, i], there[1] - here[1, i], there[2] - here[2, i]
                r2 = dot(d, d) + f(0.01)
                strength = m / (r2 * np.sqrt(r2))
                pull[0, i] += d[0] * strength
                pull[1, i] += d[1] * strength
                pull[2, i] += d[2] * strength
        acc[block * size : (block + 1) * size] = pull.T


@kernel
def warp(image: Array, flow: Array, warped: Array) -> None:
    h, w = image.shape
    for i in prange(h):
        for j in range(w):
            y = min(max(f(i) + flow[i, j, 0], ZERO), f(h - 1))
            x = min(max(f(j) + flow[i, j, 1], ZERO), f(w - 1))
            y0, x0 = np.uint32(min(y, f(h - 2))), np.uint32(min(x, f(w - 2)))
            fy, fx = y - f(y0), x - f(x0)
            top = (ONE - fx) * image[y0, x0] + fx * image[y0, x0 + 1]
            bottom = (ONE - fx) * image[y0 + 1, x0] + fx * image[y0 + 1, x0 + 1]
            warped[i, j] = (ONE - fy) * top + fy * bottom


@kernel
def deposit(pos: Array, charge: Array, grid: Array, threads: int) -> None:
    grids = np.zeros((threads, GRID_SIDE, GRID_SIDE), f)
    for t in prange(threads):
        own = grids[t]
        for p in range(len(pos) * t // threads, len(pos) * (t + 1) // threads):
            i, j = np.uint32(pos[p, 0]), np.uint32(pos[p, 1])
            fi, fj, q = pos[p, 0] - f(i), pos[p, 1] - f(j), charge[p]
            own[i, j] += q * (ONE - fi) * (ONE - fj)
            own[i, j + 1] += q * (ONE - fi) * fj
            own[i + 1, j] += q * fi * (ONE - fj)
            own[i + 1, j + 1] += q * fi * fj
    grid[:] = grids[0]
    for t in range(1, threads):
        grid += grids[t]


@helper
def lorenz(s: Vec3, p: Vec3) -> Vec3:
    return p[0] * (s[1] - s[0]), s[0] * (p[1] - s[2]) - s[1], s[0] * s[1] - p[2] * s[2]


@kernel
def rk4(start: Array, params: Array, last: Array) -> None:
    dt, size = f(0.005), 128  # Systems in the inner loop, which vectorises.
    for block in prange(len(start) // size):
        rows = slice(block * size, (block + 1) * size)
        state, own = start[rows].T.copy(), params[rows].T.copy()
        for _ in range(200):
            for i in range(size):
                s, p = (state[0, i], state[1, i], state[2, i]), (own[0, i], own[1, i], own[2, i])
                k1 = lorenz(s, p)
                k2 = lorenz(plus(s, k1, dt * HALF), p)
                k3 = lorenz(plus(s, k2, dt * HALF), p)
                k4 = lorenz(plus(s, k3, dt), p)
                slope = plus(plus(k1, k4, ONE), plus(k2, k3, ONE), f(2))
                state[0, i], state[1, i], state[2, i] = plus(s, slope, dt / f(6))
        last[rows] = state.T


@kernel
def gmm(x: Array, log_weights: Array, means: Array, factors: Array, likelihood: Array) -> None:
    k, d = means.shape
    for p in prange(len(x)):
        terms, centred, largest, total = np.empty(k, f), np.empty(d, f), f(-np.inf), ZERO
        for c in range(k):
            squares = ZERO
            for i in range(d):
                centred[i], z = x[p, i] - means[c, i], ZERO
                for j in range(i + 1):
                    z += factors[c, i, j] * centred[j]
                squares += z * z
            terms[c] = log_weights[c] - HALF * squares
            largest = max(largest, terms[c])
        for c in range(k):
            total += np.exp(terms[c] - largest)
        likelihood[p] = largest + np.log(total)


@kernel
def soft_dtw(a: Array, b: Array, distance: Array) -> None:
    far = f(1e9)
    for pair in prange(len(a)):
        row = np.full(b.shape[1], far, f)
        for i in range(a.shape[1]):
            corner, left = (ZERO if i == 0 else far), far
            for j in range(len(row)):
                gap, above = a[pair, i] - b[pair, j], row[j]
                least = min(corner, above, left)
                total = np.exp(least - corner) + np.exp(least - above) + np.exp(least - left)
                row[j] = left = gap * gap + least - np.log(total)
                corner = above
        distance[pair] = row[-1]


@helper
def row_times_matrix(row: Array, matrix: Array, out: Array) -> None:
    for j in range(len(out)):
        out[j] = 0
    for k in range(len(row)):
        scale = row[k]
        for j in range(len(out)):
            out[j] += scale * matrix[k, j]


@kernel
def matmul(a: Array, b: Array, c: Array) -> None:
    n = a.shape[1]
    for row in prange(len(a) * n):
        row_times_matrix(a[row // n, row % n], b[row // n], c[row // n, row % n])
