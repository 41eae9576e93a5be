"""The layers after an encoder's frozen layers, with low-rank adaptation (LoRA; Hu et al. 2022).

The input is one vector for each word, not for each subword token.
"""

from collections.abc import Iterable, Mapping, Sequence

import torch

from corater.schema.record import Floats
from corater.stages.encoder.layers import group_lengths, limit_to_one_thread, run_layers
from corater.stages.encoder.network import PretrainedEncoder

LORA_LAYER_COUNT = 2


class LoraLayers:
    """Pretrained layers with their low-rank updates merged in, for inference."""

    def __init__(self, network: PretrainedEncoder, weights: Mapping[str, Floats]) -> None:
        """Load the next layers, and merge the updates into them to add no inference cost.

        Args:
            network: The frozen layers.
            weights: `ends`, the two boundary vectors; and `NAME.up.weight` and `NAME.down.weight`,
                the factors of the update to each linear module.
        """
        self._layers = network.load_next_layers(LORA_LAYER_COUNT).requires_grad_(False)
        for name, module in self._layers.named_modules(prefix="layers"):
            if isinstance(module, torch.nn.Linear):
                up = torch.tensor(weights[f"{name}.up.weight"])
                down = torch.tensor(weights[f"{name}.down.weight"])
                module.weight += up @ down
        self._layers.to(network.model.device)
        self._boundary_vectors = torch.tensor(weights["ends"], device=network.model.device)

    def __call__(self, sentences: Sequence[Floats]) -> Floats:
        """Return an output row for each word of `sentences`, each of shape (word_count, width)."""
        device = self._boundary_vectors.device
        tensors = [torch.tensor(sentence, device=device) for sentence in sentences]
        with limit_to_one_thread(), torch.inference_mode():
            vectors: Floats = (
                run_word_layers(self._layers, self._boundary_vectors, tensors).cpu().numpy()
            )
        return vectors


def run_word_layers(
    layers: Iterable[torch.nn.Module],
    boundary_vectors: torch.Tensor,
    sentences: Sequence[torch.Tensor],
) -> torch.Tensor:
    """Run each sentence through the layers, and return an output row for each word.

    Args:
        layers: BERT-style transformer layers.
        boundary_vectors: Of shape (2, width). They replace the special tokens around a sentence.
        sentences: Word vectors, each of shape (word_count, width).
    """
    start_vector, end_vector = boundary_vectors[:1], boundary_vectors[1:]
    sequences = [torch.cat([start_vector, sentence.float(), end_vector]) for sentence in sentences]
    lengths = list(map(len, sequences))
    hidden = run_layers(layers, torch.cat(sequences), group_lengths(lengths))
    return torch.cat([states[1:-1] for states in hidden.split(lengths)])
