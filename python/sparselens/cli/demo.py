"""`demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

_SNR = 60


def demo(
    output: Annotated[Path, Option("--output", "-o", help="The folder to write to.")] = Path(
        "demo"
    ),
) -> None:
    """Simulate a sensor image of a sample picture, recover it, and write the pictures."""
    from skimage import data

    import sparselens as sl
    from sparselens.io.figures import draw_pictures
    from sparselens.lightfield.simulate import crop_centre, one_value_a_lenslet

    print(f"Simulating the reference camera at {_SNR} dB. The first run also prepares its filters.")
    truth = crop_centre(data.camera() / 255, 440, 440)
    sensor = sl.simulate(truth, snr=_SNR)
    panels = {"truth": ("Truth", truth), "sensor": ("Sensor", sensor)}
    for name, title, picture in [
        ("lenslets", "One value a lenslet", one_value_a_lenslet(sensor)),
        ("result", "sparselens", sl.reconstruct(sensor)),
    ]:
        score = sl.compare(truth, picture)
        print(f"{title}: PSNR {score.psnr:.2f} dB, SSIM {score.ssim:.3f}")
        panels[name] = (f"{title}, {score.psnr:.1f} dB", picture)
    for name, (_, picture) in panels.items():
        sl.io.write_image(output / f"{name}.png", picture)
    draw_pictures(output / "comparison.png", dict(panels.values()))
    print(f"Wrote {', '.join(f'{name}.png' for name in panels)} and comparison.png to {output}")
