"""Features from a pretrained network, loaded by name through Hugging Face's transformers."""

import re

import numpy as np
import torch
from torch.nn import functional

from sparselens._arrays import Floats
from sparselens._runtime import require_extra

_SIDE, _MOST_TRIPLES = 224, 8
_MEAN, _SPREAD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
"""Of ImageNet's colours, which such networks expect."""
_HARMLESS = r"(\w+\.)?pooler\.|.*\.num_batches_tracked"


class Pretrained:
    def __init__(self, name: str, threads: int) -> None:
        require_extra("torch", "transformers", "transformers")
        from transformers import AutoModel, logging

        if threads:
            torch.set_num_threads(threads)
        # Its report of missing and unused weights is acted on below.
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            network, report = AutoModel.from_pretrained(
                name,
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
                ignore_mismatched_sizes=True,
            )
        except OSError as error:
            raise ValueError(
                f"cannot load the network {name}: {str(error).splitlines()[0]}"
            ) from None
        finally:
            logging.set_verbosity(verbosity)
        if network.main_input_name != "pixel_values":
            raise ValueError(f"the network {name} does not take pictures alone")
        misfits = [key if isinstance(key, str) else key[0] for key in report["mismatched_keys"]]
        drawn = {*report["missing_keys"], *misfits}
        # A checkpoint for classification often has no pooler. Nothing else depends on that layer.
        needed = sorted(key for key in drawn if not re.match(_HARMLESS, key))
        if needed:
            raise ValueError(
                f"the network {name} lacks {len(needed)} of its weights, or has them in another "
                f"shape, such as {needed[0]}"
            )
        self.network = network.eval()
        self.lacks_pooler = any("pooler." in key for key in drawn)

    @torch.no_grad()
    def describe(self, picture: Floats) -> Floats:
        """Of unit norm. A cube is seen three bands at a time, and their features are averaged."""
        planes = torch.tensor(np.atleast_3d(picture)).permute(2, 0, 1)
        count = 3 * min(_MOST_TRIPLES, -(-len(planes) // 3))
        chosen = planes[np.linspace(0, len(planes) - 1, count).round().astype(int)]
        triples = chosen.unflatten(0, (3, -1)).transpose(0, 1)
        square = functional.interpolate(triples, (_SIDE, _SIDE), mode="bilinear", antialias=True)
        output = self.network(pixel_values=(square - _MEAN) / _SPREAD)
        pooled = None if self.lacks_pooler else output.get("pooler_output")
        if pooled is None:
            tokens = output.last_hidden_state
            pooled = tokens.mean(1 if tokens.ndim == 3 else (2, 3))
        return functional.normalize(pooled.flatten(1).mean(0), dim=0).numpy()
