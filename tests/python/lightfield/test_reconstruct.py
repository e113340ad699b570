import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from reference import optics as reference_optics
from reference import reconstruct as reference
from reference.quality import psnr
from skimage import data
from sparselens.io.models import shipped_file
from sparselens.lightfield.flat.snr import measure_levels
from sparselens.lightfield.flat.system import between_blocks, power_law, system_of


@pytest.fixture(scope="module")
def sensor(scene, camera):
    return sl.simulate(scene, camera=camera, snr=50)


def test_the_methods_rank_as_expected_on_the_reference_camera(photo):
    truth = photo[60:300, 140:380]
    sensor = sl.simulate(truth, snr=60)
    methods = ["default", "dlis", "wiener", "least-squares"]
    results = [sl.reconstruct(sensor, method=method) for method in methods]
    default, dlis, wiener, least_squares = (psnr(truth, result) for result in results)
    assert default > wiener + 1.5
    assert dlis > wiener > least_squares > 20

    def at_block_edges(image):
        jumps = np.mean(np.diff(image, axis=1) ** 2, axis=0)
        return jumps[39::40].mean() / jumps.mean()

    # Least squares has no prior to hide the pattern of the lenslets.
    for result in results[:3]:
        assert at_block_edges(result - truth) < at_block_edges(truth)


@pytest.mark.parametrize("snr", [30, 50, 70])
def test_a_new_camera_and_another_simulator_need_no_training(camera, scene, rng, snr):
    clean = reference_optics.sensor_image(reference_optics.blocks(camera), scene)
    sensor = clean + rng.normal(0, np.sqrt(np.mean(clean**2)) * 10 ** (-snr / 20), clean.shape)
    default, wiener = (
        psnr(scene, sl.reconstruct(sensor, camera=camera, method=m)) for m in ("default", "wiener")
    )
    one_value = scene.reshape(10, 12, 12, 12).mean(axis=(1, 3)).repeat(12, 0).repeat(12, 1)
    assert wiener > psnr(scene, one_value) + 3
    assert default > wiener + 0.5


@pytest.mark.parametrize(
    "correlate", [reference.correlate_directly, reference.correlate_by_winograd]
)
def test_the_kernels_match_numpy(camera, sensor, correlate):
    expected = reference.reconstruct(
        sensor, camera.response(), sl.load(shipped_file("prior")), correlate
    )
    assert_allclose(sl.reconstruct(sensor, camera=camera), expected, atol=2e-3)


def test_the_kernels_match_numpy_when_blocks_are_not_whole_cells(photo, rng):
    response = sl.optics.Response.from_matrix(rng.random((9, 49)))
    sensor = sl.simulate(photo[100:135, 200:249], camera=response, snr=40)
    expected = reference.reconstruct(sensor, response, sl.load(shipped_file("prior")))
    assert_allclose(sl.reconstruct(sensor, camera=response), expected, atol=1e-3)


def wiener_and_dense_solve(response, truth):
    sensor, side = sl.simulate(truth, camera=response, snr=50), len(truth)
    exposure = measure_levels(sensor.astype(np.float32), system_of(response), None, 0)
    points = np.eye(side**2).reshape(-1, side, side)
    system = np.array([response.forward(point).ravel() for point in points]).T
    precision = np.linalg.inv(between_blocks(power_law, side) * exposure.contrast**2)
    normal = system.T @ system + exposure.noise**2 * precision
    residual = sensor.ravel() - exposure.mean * system.sum(axis=1)
    exact = exposure.mean + np.linalg.solve(normal, system.T @ residual).reshape(side, side)
    return sl.reconstruct(sensor, camera=response, method="wiener"), exact


def test_wiener_is_close_to_one_dense_solve_of_the_whole_sensor(camera, photo):
    truth = photo[120:168, 200:248]
    result, exact = wiener_and_dense_solve(camera.response(), truth)
    assert psnr(truth, result) > psnr(truth, exact) - 0.2


def test_wiener_is_exact_where_its_window_holds_the_whole_sensor(photo, rng):
    response = sl.optics.Response.from_matrix(rng.random((9, 36)))
    result, exact = wiener_and_dense_solve(response, photo[120:138, 200:218])
    assert_allclose(result[6:12, 6:12], exact[6:12, 6:12], atol=1e-4)


@pytest.mark.parametrize("snr", [15, 40, 65])
def test_the_noise_is_measured(camera, scene, snr):
    clean, noisy = (sl.simulate(scene, camera=camera, snr=s) for s in (None, snr))
    exposure = measure_levels(noisy.astype(np.float32), system_of(camera.response()), None, 0)
    assert exposure.noise == pytest.approx(np.std(noisy - clean), rel=0.07)
    assert exposure.mean == pytest.approx(scene.mean(), rel=0.02)

    # Any one draw may fall on either side of the rounding to a level.
    sensors = [sl.simulate(scene, camera=camera, snr=snr, seed=seed) for seed in range(8)]
    told, measured, misled = (
        np.mean([psnr(scene, sl.reconstruct(y, camera=camera, snr=given)) for y in sensors])
        for given in (snr, None, snr - 20)
    )
    assert measured > told - 0.15
    assert told > misled + 0.5


def test_a_sensor_cut_from_a_larger_one(camera, photo, scene, sensor):
    larger = sl.simulate(photo[78:222, 158:326], camera=camera, snr=50)
    cut = sl.reconstruct(larger[16:-16, 16:-16], camera=camera)
    assert psnr(scene, cut) > psnr(scene, sl.reconstruct(sensor, camera=camera)) - 0.7


@pytest.mark.parametrize("grid", [(1, 1), (1, 5), (4, 1), (2, 2)])
def test_narrow_sensors(camera, photo, grid):
    truth = photo[130:, 220:][: 12 * grid[0], : 12 * grid[1]]
    result = sl.reconstruct(sl.simulate(truth, camera=camera, snr=60), camera=camera)
    assert np.std(result - truth) < 0.5 * np.std(truth)


def test_colour_beats_solving_each_channel_alone(camera):
    truth = data.astronaut()[60:180, 160:280] / 255
    sensor = sl.simulate(truth, camera=camera, snr=40)
    alone = np.dstack([sl.reconstruct(sensor[..., c], camera=camera) for c in range(3)])
    assert psnr(truth, sl.reconstruct(sensor, camera=camera)) > psnr(truth, alone) + 0.3
    assert_array_equal(sl.reconstruct(sensor[..., :2], camera=camera), alone[..., :2])


def test_a_measured_matrix_in_place_of_the_reference_camera(photo, rng):
    truth, matrix = photo[100:260, 180:340], sl.optics.Camera.reference().response().matrix
    response = sl.optics.Response.from_matrix(3 * matrix)
    sensor = sl.simulate(truth, camera=response, snr=60)
    wiener, dlis, default = (
        psnr(truth, sl.reconstruct(sensor, matrix=3 * matrix, method=method))
        for method in ("wiener", "dlis", "default")
    )
    assert default > dlis > wiener > 21


def test_a_matrix_of_full_rank_is_inverted(scene, rng):
    matrix = rng.standard_normal((64, 36))
    result = sl.reconstruct(sl.simulate(scene, matrix=matrix, snr=60), matrix=matrix)
    assert psnr(scene, result) > 50


@pytest.mark.parametrize("gain", [1e-20, 2.0**-8, 4096, 1e20])
def test_gain_does_not_matter(camera, sensor, gain):
    expected = sl.reconstruct(sensor, camera=camera)
    assert_allclose(sl.reconstruct(gain * sensor, camera=camera) / gain, expected, atol=2e-3)


@pytest.mark.parametrize("value", [0.0, 0.7])
def test_a_flat_object_stays_flat(camera, value):
    result = sl.reconstruct(sl.simulate(np.full((48, 48), value), camera=camera), camera=camera)
    assert_allclose(result, value, atol=1e-3)


def test_types_and_threads(camera, sensor):
    single = sensor.astype(np.float32)
    single.flags.writeable = False
    results = [sl.reconstruct(single, camera=camera, n_threads=n) for n in (1, 2, 5)]
    assert results[0].dtype == np.float32
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])
    counts = sl.reconstruct(np.round(sensor.clip(0) * 65535).astype(np.uint16), camera=camera)
    assert counts.dtype == np.float64
    assert psnr(results[0].clip(0, 1), counts) > 45


def test_a_model_for_another_camera_or_method_is_refused(camera, sensor, rng):
    with pytest.raises(ValueError, match=r"another camera, with 2704 pixels.*train plenoptic"):
        sl.reconstruct(sensor, camera=camera, method="dlis")
    foreign = sl.dlis(rng.random((50, 144)), rng.random((256, 144)), 10, n_iter=1)
    with pytest.raises(ValueError, match="another camera, whose response differs"):
        sl.reconstruct(sensor, camera=camera, model=foreign)
    with pytest.raises(ValueError, match="for the method dlis, not wiener"):
        sl.reconstruct(sensor, camera=camera, model=foreign, method="wiener")


@pytest.mark.parametrize(
    ("sensor", "options", "message"),
    [
        (np.ones((52, 60)), {}, "52 pixels high and 60 wide.*52x52"),
        (np.ones((0, 52)), {}, "empty"),
        (np.ones(52), {}, r"\(52,\)"),
        (np.ones((52, 52), complex), {}, "complex"),
        (np.full((52, 52), np.nan), {}, "NaN"),
        (np.ones((52, 52)), {"method": "magic"}, "magic.*wiener"),
        (np.ones((52, 52)), {"matrix": np.ones((5, 4))}, r"\(5, 4\).*square"),
        (np.ones((52, 52)), {"matrix": np.zeros((4, 4))}, "all zero"),
        (np.ones((52, 52)), {"matrix": np.eye(4), "camera": "a.toml"}, "not both"),
    ],
)
def test_bad_input_is_named(sensor, options, message):
    with pytest.raises(ValueError, match=message):
        sl.reconstruct(sensor, **options)
