"""What a compressed file keeps of a `Picture` beside its values, without loss."""

import json
import zlib
from base64 import b64decode, b64encode
from typing import Any

import numpy as np

from sparselens._arrays import Array
from sparselens.io.facts import OF_VALUES, facts_of, fields_of
from sparselens.io.picture import Picture

_MOST_TEXT = 16 << 20
_FACTS = ("wavelengths", "no_data", "divisor", "peak", *OF_VALUES)
_NAMES = ("axes", "layout", "channels")
_ALPHA_TYPES = ("|u1", "<u2", "<f4")


def pack_extras(picture: Picture, holes: Array | None) -> bytes:
    """A line of JSON, then the alpha, then a bit for each no-data value, all deflated."""
    facts: dict[str, Any] = facts_of(picture, _FACTS) | {
        "profile": picture.profile and b64encode(picture.profile).decode(),
        "tags": picture.tags or None,
        "spacing": picture.spacing or None,
        "good_bands": None if picture.good_bands is None else picture.good_bands.tolist(),
        "masked": picture.mask is not None or None,
    }
    usual = Picture(picture.stored, wavelengths=picture.wavelengths)
    facts |= {n: getattr(picture, n) for n in _NAMES if getattr(picture, n) != getattr(usual, n)}
    parts = []
    if picture.alpha is not None:
        facts["alpha"] = (
            picture.alpha.dtype.str if picture.alpha.dtype.str in _ALPHA_TYPES else "<f4"
        )
        words = picture.alpha.astype(facts["alpha"], order="C").view(
            facts["alpha"].replace("f", "u")
        )
        parts.append(np.diff(words, axis=1, prepend=words[:, :1] * 0).tobytes())
    if holes is not None:
        facts["holes"] = True
        parts.append(np.packbits(holes).tobytes())
    facts = {name: value for name, value in facts.items() if value is not None}
    return zlib.compress(b"".join([json.dumps(facts).encode(), b"\n", *parts]), 9) if facts else b""


def unpack_extras(data: bytes, shape: tuple[int, ...], dtype: str) -> tuple[Picture, Array | None]:
    """A picture without values, and where its values are missing."""
    pixels, size = shape[0] * shape[1], int(np.prod(shape))
    try:
        whole = zlib.decompressobj().decompress(data, _MOST_TEXT + 4 * pixels + size // 8)
        text, _, rest = whole.partition(b"\n")
        facts, alpha, holes = json.loads(text) if data else {}, None, None
        if "alpha" in facts:
            kind = _ALPHA_TYPES[_ALPHA_TYPES.index(facts["alpha"])]
            steps = np.frombuffer(rest, kind.replace("f", "u"), pixels).reshape(shape[:2])
            alpha, rest = np.cumsum(steps, 1, steps.dtype).view(kind), rest[steps.nbytes :]
        if "holes" in facts:
            holes = np.unpackbits(np.frombuffer(rest, np.uint8))[:size].reshape(shape) > 0
        tags = dict(facts.get("tags", {}))
        # Release 0.1.0 knew of a stack only that it had pages.
        names: dict[str, Any] = (
            {"axes": "YXI", "layout": "IYX"} if tags.get("tiff", {}).get("paged") else {}
        )
        names |= {name: str(facts[name]) for name in _NAMES if name in facts}
        picture = Picture(
            np.broadcast_to(np.zeros((), dtype), shape),
            alpha,
            profile=b64decode(facts["profile"]) if "profile" in facts else None,
            tags=tags,
            spacing={axis: (float(s), str(u)) for axis, (s, u) in facts.get("spacing", {}).items()},
            mask=np.asarray(~np.atleast_3d(holes).all(axis=2))
            if "masked" in facts and holes is not None
            else None,
            good_bands=np.array(facts["good_bands"], bool) if "good_bands" in facts else None,
            **fields_of(facts, _FACTS) | names,
        )
    except (zlib.error, ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"damaged: its alpha or tags cannot be read ({error})") from None
    return picture, holes
