from itertools import product

import numpy as np
import pytest
import sparselens as sl
from numpy.testing import assert_allclose, assert_array_equal
from scipy.fft import idctn


@pytest.mark.parametrize("seed", range(40))
def test_any_grid_matches_slicing_and_returns_the_image(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 14, rng.choice([2, 3]))
    size = rng.integers(1, shape + 1)[: rng.choice([2, 3])]
    stride = rng.integers(1, size + 1)
    image = rng.random(shape).astype(rng.choice([np.float32, np.float64]))
    corners = [
        sorted({*range(0, n - k, s), n - k}) for n, k, s in zip(shape, size, stride, strict=False)
    ]
    places = [
        tuple(slice(c, c + k) for c, k in zip(corner, size, strict=True))
        for corner in product(*corners)
    ]

    patches = sl.extract_patches(image, size, stride)

    assert_array_equal(patches, [image[place].ravel() for place in places], strict=True)
    batches = list(sl.iter_patches(image, size, stride, batch_size=7))
    assert_array_equal(np.vstack(batches), patches)
    assert_allclose(sl.assemble_patches(iter(batches), shape, size, stride), image, rtol=1e-5)

    changed, sums, counts = rng.random(patches.shape), np.zeros(shape), np.zeros(shape)
    for place, patch in zip(places, changed, strict=True):
        sums[place] += patch.reshape(sums[place].shape)
        counts[place] += 1
    assert_allclose(sl.assemble_patches(changed, shape, size, stride), sums / counts)


def test_coding_patches_denoises_on_any_threads(photo, rng):
    clean = photo[60:260, 150:350]
    noisy = rng.normal(clean, 0.1)
    atoms = sl.dct_dictionary(8, 256)
    prepared = sl.PreparedDictionary(atoms)

    def denoise(patches):
        return prepared.omp(patches, max_error=0.92).codes @ atoms

    one, three = (sl.map_patches(denoise, noisy, 8, n_threads=n) for n in (1, 3))
    assert_array_equal(one, three)
    assert np.std(one - clean) < 0.05


def test_the_complete_dct_is_scipys():
    expected = idctn(np.eye(24).reshape(24, 4, 6), axes=(1, 2), norm="ortho").reshape(24, 24)
    assert_allclose(sl.dct_dictionary((4, 6), 24), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("shape", "count", "expected"),
    [
        (8, None, (256, 64)),
        (6, 100, (100, 36)),
        (8, 200, (200, 64)),
        ((9,), 20, (20, 9)),
        ((4, 4, 3), None, (384, 48)),
    ],
)
def test_overcomplete_dcts_span_their_patches(shape, count, expected):
    atoms = sl.dct_dictionary(shape, count)
    assert atoms.shape == expected
    assert np.linalg.matrix_rank(atoms) == expected[1]
    assert_allclose(np.linalg.norm(atoms, axis=1), 1)
    assert_allclose(atoms[1:].sum(axis=1), 0, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sl.extract_patches(np.ones((4, 9)), 5), "5 does not fit in 4"),
        (lambda: sl.extract_patches(np.ones((4, 9)), 2, 0), "stride"),
        (lambda: sl.extract_patches(np.ones((4, 9)), (2, 2, 2)), "size has 3 numbers"),
        (lambda: sl.extract_patches(np.ones(9), 2), r"\(9,\)"),
        (lambda: sl.assemble_patches(np.ones((3, 4)), (4, 4), 2, 2), "3 patches.*has 4"),
        (lambda: sl.assemble_patches(np.ones((5, 4)), (4, 4), 2, 2), "there are 4"),
        (lambda: sl.assemble_patches(np.ones((4, 5)), (4, 4), 2, 2), "has 4 values"),
        (lambda: sl.assemble_patches(np.ones((4, 4)), (5, 5), 2, 3), "gaps"),
        (lambda: sl.dct_dictionary(8, 0), "0 atoms"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
