"""Features from a pretrained network, loaded by name through Hugging Face's transformers."""

import numpy as np
import torch
from torch.nn import functional

from sparselens._arrays import Floats
from sparselens._runtime import require_extra

_SIDE, _MOST_TRIPLES = 224, 8
_MEAN, _SPREAD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
"""Of ImageNet's colours, which such networks expect."""


class Pretrained:
    def __init__(self, name: str, threads: int) -> None:
        require_extra("torch", "transformers", "transformers")
        from transformers import AutoModel, logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        if threads:
            torch.set_num_threads(threads)
        try:
            self.network = AutoModel.from_pretrained(
                name, use_safetensors=True, trust_remote_code=False
            ).eval()
        except OSError as error:
            raise ValueError(
                f"cannot load the network {name}: {str(error).splitlines()[0]}"
            ) from None

    @torch.no_grad()
    def describe(self, picture: Floats) -> Floats:
        """Of unit norm. A cube is seen three bands at a time, and their features are averaged."""
        planes = torch.tensor(np.atleast_3d(picture)).permute(2, 0, 1)
        count = 3 * min(_MOST_TRIPLES, -(-len(planes) // 3))
        chosen = planes[np.linspace(0, len(planes) - 1, count).round().astype(int)]
        triples = chosen.unflatten(0, (3, -1)).transpose(0, 1)
        square = functional.interpolate(triples, (_SIDE, _SIDE), mode="bilinear", antialias=True)
        pooled = self.network(pixel_values=(square - _MEAN) / _SPREAD).pooler_output
        return functional.normalize(pooled.flatten(1).mean(0), dim=0).numpy()
