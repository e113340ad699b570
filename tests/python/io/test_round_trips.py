"""A job that changes nothing writes what it read, for random formats, types, axes and metadata.

Each file is made and read by its format's usual library.
"""

import struct
import warnings
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import ome_types
import pytest
import rasterio
import tifffile
from numpy.testing import assert_equal
from PIL import Image
from scipy.io import loadmat, savemat
from sparselens.io import read_series, write_image
from spectral.io import envi

TYPES = ["u1", "u2", "i1", "i2", "u4", "i4", "f4", "f8"]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def values(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        scale = pick(rng, 1e-6, 1, 1.9, 3e4)
        return (scale * rng.uniform(pick(rng, 0, -1), 1, shape)).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, min(limits.max, pick(rng, 3, 4095, 2**32)), shape, dtype, True)


def shape_for(rng, axes):
    return [3 if a == "S" else int(rng.integers(*((5, 20) if a in "YX" else (1, 7)))) for a in axes]


def in_tiff(name):
    with tifffile.TiffFile(name) as tiff:
        first = tiff.pages.first
        about = {k: v for k, v in (tiff.imagej_metadata or {}).items() if k != "hyperstack"}
        if tiff.is_ome:
            about = ome_types.from_tiff(name, validate=True).model_dump(exclude={"uuid"})
            for image in about["images"]:
                del image["pixels"]["tiff_data_blocks"], image["pixels"]["big_endian"]
        arrays = [(one.axes, one.dtype.name, one.asarray()) for one in tiff.series]
        kinds = first.photometric, first.extrasamples, first.resolution, first.resolutionunit
        return arrays, kinds, about


def imagej(rng):
    axes = "".join(a for a in "TZC" if rng.random() < 0.6) + pick(rng, "YX", "YX", "YXS")
    stack = values(rng, shape_for(rng, axes), "u1" if "S" in axes else pick(rng, "u1", "u2", "f4"))
    about = {"unit": pick(rng, "um", "\\u00B5m", "nm"), "spacing": 0.25, "finterval": 0.04}
    about |= {"tunit": "min", "xorigin": 3, "Info": "é = 1\n", "min": 0.0, "max": 9.5}
    about = {key: value for key, value in about.items() if rng.random() < 0.7}
    resolution = pick(rng, None, (7.5, 7.5), (1 / 0.13, 2))
    order = pick(rng, "<", ">")
    metadata = {"axes": axes, **about}
    tifffile.imwrite(
        "a.tif", stack, imagej=True, byteorder=order, resolution=resolution, metadata=metadata
    )
    return "a.tif", in_tiff


def ome(rng):
    with tifffile.TiffWriter("a.ome.tif", bigtiff=rng.random() < 0.3) as tiff:
        for number in range(rng.integers(1, 4)):
            axes = "".join(rng.permutation(list("TZC"))[: rng.integers(4)])
            axes += pick(rng, "YX", "YX", "YX", "YXS", "SYX")
            about = {"PhysicalSizeX": 0.13, "PhysicalSizeZ": 2.0, "TimeIncrement": 40.0}
            about = {key: value for key, value in about.items() if rng.random() < 0.7}
            tiff.write(
                values(rng, shape_for(rng, axes), pick(rng, *TYPES)),
                photometric="rgb" if "S" in axes else "minisblack",
                planarconfig="separate" if axes.endswith("SYX") else None,
                compression=pick(rng, None, "zlib"),
                metadata={"axes": axes, "Name": f"<{number}> & µ", **about},
            )
    return "a.ome.tif", in_tiff


def plain(rng):
    axes = pick(rng, "YX", "YXS", "SYX", "QYX", "QQYX", "TYXS", "CZYX", "TYX", "YXZ", "ZCYX")
    shape, has_alpha = shape_for(rng, axes), "S" in axes and rng.random() < 0.4
    if has_alpha:
        shape[axes.index("S")] = 4
    tifffile.imwrite(
        "a.tif",
        values(rng, [max(n, 2) for n in shape], pick(rng, *TYPES, "f2")),
        photometric="rgb" if "S" in axes else "minisblack",
        planarconfig="separate" if axes == "SYX" else None,
        extrasamples=["unassalpha"] if has_alpha else None,
        compression=pick(rng, None, "zlib", "lzw"),
        metadata={} if "Q" in axes else {"axes": axes},
        **pick(rng, {}, {"resolution": (300, 150)}, {"resolution": (40, 40), "resolutionunit": 3}),
    )
    return "a.tif", in_tiff


def in_gdal(name):
    with rasterio.open(name) as file:
        seen = file.read(masked=True)
        place = file.crs, file.transform, file.tags().get("AREA_OR_POINT")
        bands = file.scales, file.offsets, file.nodata, file.descriptions, file.units
        return seen.data, np.ma.getmaskarray(seen), seen.dtype.name, place, bands


def geotiff(rng):
    cube = values(rng, shape_for(rng, "CYX"), pick(rng, *TYPES))
    count, height, width = cube.shape
    no_data = pick(rng, None, None, cube.flat[0].item())
    place = rasterio.Affine(30, pick(rng, 0, 2), 440720, 0, -30, 3751320)
    layout = {"interleave": pick(rng, "pixel", "band"), "compress": pick(rng, None, "deflate")}
    with rasterio.open(
        "a.tif", "w", "GTiff", width, height, count, "EPSG:32611", place, cube.dtype, no_data,
        photometric="minisblack", **layout,
    ) as file:  # fmt: skip
        file.write(cube)
        file.update_tags(AREA_OR_POINT=pick(rng, "Area", "Point"))
        if rng.random() < 0.5:
            file.scales, file.offsets = rng.integers(1, 9, (2, count)) / 8
            file.descriptions, file.units = [f"<b{k}> µ" for k in range(count)], ["K"] * count
        if no_data is None and rng.random() < 0.5:
            file.write_mask(rng.random((height, width)) < 0.8)
    return "a.tif", in_gdal


def in_envi(name):
    file = envi.open(name)
    file.fid.close()
    about = {k: v for k, v in file.metadata.items() if k not in ("interleave", "byte order")}
    for key in about.keys() & {"wavelength", "data gain values", "data ignore value"}:
        about[key] = np.array(about[key], float)
    cube = np.array(file.open_memmap())
    return cube, cube.dtype.name, about


def envi_pair(rng):
    cube = values(rng, shape_for(rng, "YXC"), pick(rng, *TYPES[:2], *TYPES[3:]))
    count = cube.shape[2]
    about = {
        "wavelength": np.linspace(0.4, 2.5, count).tolist(),
        "wavelength units": "Micrometers",
        "bbl": rng.integers(0, 2, count).tolist(),
        "data gain values": (rng.integers(1, 9, count) / 8).tolist(),
        "reflectance scale factor": 10000,
        "data ignore value": cube.flat[0].item(),
        "band names": [f"b{k}" for k in range(count)],
    }
    about = {key: value for key, value in about.items() if rng.random() < 0.5}
    layout = {"interleave": pick(rng, "bip", "bil", "bsq"), "byteorder": pick(rng, 0, 1)}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        # It asks Python for line buffering if a file has rows of one byte.
        envi.save_image("a.hdr", cube, metadata=about, **layout)
    return "a.hdr", in_envi


def in_png(name):
    with Image.open(name) as picture:
        return imagecodecs.png_decode(Path(name).read_bytes()), picture.info


def png(rng):
    shape = [*shape_for(rng, "YX"), *pick(rng, [], [2], [3], [4])]
    data = imagecodecs.png_encode(values(rng, shape, pick(rng, "u1", "u2")))
    chunks = [b"gAMA\0\0\xb1\x8f", b"pHYs\0\0\x2e\x23\0\0\x0b\x13\1", b"tEXtTitle\0cells"]
    extra = b"".join(
        struct.pack(">I", len(one) - 4) + one + struct.pack(">I", zlib.crc32(one))
        for one in chunks
        if rng.random() < 0.6
    )
    Path("a.png").write_bytes(data[:33] + extra + data[33:])
    return "a.png", in_png


def mat(rng):
    shape = [max(n, 2) for n in shape_for(rng, pick(rng, "YX", "YXC"))]
    savemat("a.mat", {"cube": values(rng, shape, pick(rng, *TYPES))})
    return "a.mat", lambda name: (cube := loadmat(name)["cube"], cube.dtype.name)


def npy(rng):
    np.save("a.npy", values(rng, shape_for(rng, pick(rng, "YX", "YXC")), pick(rng, "f4", "f8")))
    return "a.npy", lambda name: (array := np.load(name), array.dtype.name)


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("make", [imagej, ome, plain, geotiff, envi_pair, png, mat, npy])
def test_a_job_that_changes_nothing_writes_what_it_read(run, make, seed):
    name, read = make(np.random.default_rng(seed))
    series = read_series(name)
    write_image(f"python-{name}", [one.values() for one in series], like=series)
    assert_equal(read(f"python-{name}"), read(name))
    run(f"denoise {name} --sigma 0 -o denoised-{name}")
    assert_equal(read(f"denoised-{name}"), read(name))
