"""The peers that take more than a line to call. Slow imports wait until they are needed."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import shift, zoom
from skimage.color import rgb2gray
from skimage.feature import hog
from skimage.transform import resize


def ffdnets(file, sigma, threads):
    """FFDNet in each runtime, by name. A picture's sides must be even."""
    stored = np.load(file)
    layers = [(stored[f"weight{n}"], stored[f"bias{n}"]) for n in range(len(stored) // 2)]

    def denoise(network, image):
        phases = [image[i::2, j::2] for i, j in np.ndindex(2, 2)]
        found = network(np.array([[*phases, np.full_like(phases[0], sigma)]], np.float32))
        return found.reshape(2, 2, *phases[0].shape).transpose(2, 0, 3, 1).reshape(image.shape)

    networks = {**_in_torch(layers, threads), "ONNX Runtime": _in_onnx(layers, threads)}
    return {f"FFDNet, {name}": partial(denoise, network) for name, network in networks.items()}


def _in_torch(layers, threads):
    import torch

    torch.set_num_threads(threads)

    def network(dtype):
        form = {"dtype": dtype, "memory_format": torch.channels_last}
        own = [(torch.tensor(w).to(**form), torch.tensor(b, dtype=dtype)) for w, b in layers]

        @torch.inference_mode()
        def run(planes):
            x = torch.from_numpy(planes).to(**form)
            for weight, bias in own[:-1]:
                x = torch.conv2d(x, weight, bias, padding=1).relu_()
            return torch.conv2d(x, *own[-1], padding=1).float().numpy()

        return run

    # Without the processor's own instructions, bfloat16 is emulated, and nobody would choose it.
    native = "bf16" in Path("/proc/cpuinfo").read_text()
    kinds = ["float32", "bfloat16"][: 1 + native]
    return {f"PyTorch {kind}": network(getattr(torch, kind)) for kind in kinds}


def _in_onnx(layers, threads):
    import onnx
    import onnxruntime

    steps = [
        f"y{n} = Conv<pads=[1,1,1,1]>(x{n}, w{n}, b{n}) x{n + 1} = Relu(y{n})"
        for n in range(len(layers))
    ]
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]>'
        f"ffdnet (float[1,5,H,W] x0) => (float[1,4,H,W] y{len(layers) - 1}) {{{' '.join(steps)}}}"
    )
    model.graph.node.pop()  # The last layer is linear.
    for n, layer in enumerate(layers):
        model.graph.initializer.extend(map(onnx.numpy_helper.from_array, layer, [f"w{n}", f"b{n}"]))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda planes: session.run(None, {"x0": planes})[0]


def frequency_selective(image, mask):
    """The "best" profile takes 25 times as long."""
    result = np.empty_like(image)
    cv2.xphoto.inpaint(image, np.uint8(mask), result, cv2.xphoto.INPAINT_FSR_FAST)
    return result


def mirrored(deblur, image, margin=None):
    """Deblur with reflected borders. Without a margin, the picture is made periodic."""
    height, width = image.shape
    padded = np.pad(image, margin or [(0, height), (0, width)], "symmetric")
    return deblur(padded)[margin:, margin:][:height, :width]


def clahe(image, limit, tiles):
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(limit, (tiles, tiles)).apply(lab[..., 0])
    return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)


def bilinear_bands(mosaic, size):
    def along(axis, first, samples):
        places = np.arange(mosaic.shape[axis])
        known = places[first::size]
        return make_interp_spline(known, samples, 1, axis=axis)(places.clip(first, known[-1]))

    phases = np.ndindex(size, size)
    return np.dstack([along(0, i, along(1, j, mosaic[i::size, j::size])) for i, j in phases])


def hog_features(image):
    return hog(resize(rgb2gray(image) if image.ndim == 3 else image, (128, 128)), 9, (16, 16))


def lenslet_means(sensor, pixels, samples):
    """One value a lenslet, enlarged to its samples."""
    means = cv2.resize(sensor, None, fx=1 / pixels, fy=1 / pixels, interpolation=cv2.INTER_AREA)
    return cv2.resize(means, None, fx=samples, fy=samples, interpolation=cv2.INTER_CUBIC)


def pyolaf_solver(camera, depths, shape, folder):
    """Computes pyolaf's operators, and gives its solver for rectified frames of this shape.

    The frame must have an odd number of lenslets each way, and the depths must be symmetric.
    """
    from pyolaf import geometry, lf, project

    lens, lenslets, samples = camera.objective, camera.lenslets, 5
    pixels = round(lenslets.pitch_um / camera.sensor.pixel_um)
    (folder / "camera.yaml").write_text(
        "{gridType: reg, focus: single, plenoptic: 1, uLensMask: 1, tube2mla: 0, mla2sensor: 0,"
        f"M: {lens.magnification}, NA: {lens.numerical_aperture}, n: {lens.immersion_index},"
        f"ftl: {1e3 * lens.tube_lens_mm}, fm: {1e3 * lenslets.focal_length_mm},"
        f"lensPitch: {lenslets.pitch_um}, pixelPitch: {camera.sensor.pixel_um},"
        f"WaveLength: {camera.wavelength_nm / 1e3}}}"
    )
    optics = geometry.LFM_setCameraParams(folder / "camera.yaml", pixels)
    # It would take the wavelength at the lenslets to be that in the immersion, which costs 1 dB.
    optics["k"] /= lens.immersion_index
    centres, grid, *_ = geometry.LFM_computeGeometryParameters(
        optics, np.empty(0), depths[[0, -1]], depths[1] - depths[0], samples, imgSize=shape
    )
    spread, gather = lf.LFM_computeLFMatrixOperators(optics, grid, centres)
    size = np.array(shape) // pixels * samples

    def forward(volume):
        return project.LFM_forwardProject(spread, volume, centres, grid, np.array(shape), "quarter")

    def backward(frame):
        return project.LFM_backwardProject(gather, frame, centres, grid, size, "quarter")

    flat = forward(np.ones((*size, len(depths)), np.float32))
    weights = backward(flat)

    def solve(frame, iterations):
        """The iteration of its example, without the filter, which lowers the score."""
        frame, volume = frame - frame.min(), np.ones_like(weights)
        for step in range(iterations):
            ratio = frame * flat / (forward(volume) if step else flat)
            volume *= np.nan_to_num(backward(np.nan_to_num(ratio, posinf=0, neginf=0)) / weights)
        # Its depths run the other way, and its result lies half a sample down and to the right.
        planes = shift(volume.transpose(2, 0, 1)[::-1], (0, -0.5, -0.5), mode="nearest")
        scale = camera.samples_per_lenslet / samples
        return zoom(planes, (1, scale, scale), mode="nearest", grid_mode=True)

    return solve
