"""The demo, against matplotlib and against rays marched one at a time."""

import numpy as np
import pytest
from examples import terrain
from matplotlib import colors, image
from scipy import ndimage


@pytest.fixture(scope="module")
def land():
    return terrain.jacksboro_fault()


@pytest.mark.parametrize(("azimuth", "altitude"), [(315, 45), (120, 8)])
def test_shading_equals_matplotlibs(land, azimuth, altitude):
    cell = {"dx": land.dx, "dy": land.dy}
    shade = np.asarray(terrain.ops.hillshade(land.height, azimuth, altitude, **cell))
    expected = colors.LightSource(azimuth, altitude).hillshade(np.float64(land.height), **cell)
    # matplotlib stretches its result to the range from 0 to 1.
    np.testing.assert_allclose((shade - shade.min()) / np.ptp(shade), expected, atol=1e-5)


@pytest.mark.parametrize("azimuth", [40, 200, 290])
def test_shadows_equal_rays_marched_with_scipy(land, azimuth):
    height = np.float64(land.height)
    light = terrain.ops.sunlight(land.height, height.max(), azimuth, 10, dx=land.dx, dy=land.dy)
    assert 0.1 < np.mean(light == 0) < 0.9
    distance, bearing = land.dx * np.arange(1, 600), np.radians(azimuth)
    for i, j in np.random.default_rng(0).integers(height.shape, size=(200, 2)):
        path = i - distance * np.cos(bearing) / land.dy, j + distance * np.sin(bearing) / land.dx
        ground = ndimage.map_coordinates(height, path, order=1, cval=-np.inf)
        horizon = np.max((ground - height[i, j]) / distance)
        seen = 0.5 + (np.tan(np.radians(10)) - horizon) / terrain.SOFTNESS
        assert np.asarray(light)[i, j] == pytest.approx(np.clip(seen, 0, 1), abs=1e-3)


def test_demo_writes_a_picture_and_prints_its_times(tmp_path, capsys):
    terrain.main(tmp_path / "terrain.png")
    printed = capsys.readouterr().out
    assert "jax.numpy" in printed
    assert str(tmp_path / "terrain.png") in printed
    assert image.imread(tmp_path / "terrain.png")[..., :3].std() > 0.1
