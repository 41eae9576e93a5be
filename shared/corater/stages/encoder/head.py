"""The network that is trained for a prompt: a regression head, over any fine-tuned layers.

Each hidden unit of the head is applied to every token vector. The scores are a linear function of
each unit's maximum and mean activation over the essay.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import torch

from corater.errors import ModelError
from corater.numerics.cross_validation import FOLD_COUNT
from corater.schema.record import Floats
from corater.stages.encoder.embedding import EncodedEssay
from corater.stages.encoder.layers import group_lengths, limit_to_one_thread, run_layers
from corater.stages.encoder.network import PretrainedEncoder
from corater.stages.encoder.parameters import TuningParameters

STD_EPSILON = 1e-3
"""Added to a standard deviation that is a divisor."""


class RegressionHead(torch.nn.Module):  # type: ignore[misc]
    """Maps an essay's token vectors to its scores.

    The names of its modules and buffers are the keys of a stored model's arrays.
    """

    def __init__(
        self, layers: Sequence[torch.nn.Module], width: int, unit_count: int, score_count: int
    ) -> None:
        """Create an untrained head.

        Args:
            layers: The transformer layers to copy and fine-tune. May be empty.
            width: The length of a token vector.
            unit_count: The number of hidden units.
            score_count: The number of outputs: the holistic score and each trait.
        """
        super().__init__()
        self.layers = torch.nn.ModuleList(map(copy.deepcopy, layers)).eval()
        self.units = torch.nn.Linear(width, unit_count)
        self.readout = torch.nn.Linear(2 * unit_count, score_count)
        # Inputs and outputs are standardized. In these stored names, "spread" is a std.
        self.register_buffer("vector_mean", torch.zeros(width))
        self.register_buffer("vector_spread", torch.ones(width))
        self.register_buffer("score_mean", torch.zeros(score_count))
        self.register_buffer("score_spread", torch.ones(score_count))

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, Floats], network: PretrainedEncoder, parameters: TuningParameters
    ) -> Self:
        """Load a stored head onto the network's device.

        Args:
            arrays: The result of `merge_heads`.
            network: The frozen encoder, whose first layer is the template for fine-tuned layers.
            parameters: The parameters with which the head was trained.

        Raises:
            ModelError: The arrays do not match the network or the parameters.
        """
        try:
            layers = [network.model.encoder.layer[0] for _ in range(parameters.layer_count)]
            unit_count = FOLD_COUNT * parameters.unit_count
            (score_count,) = arrays["score_mean"].shape
            # Checked first, so that a small file cannot make the constructor allocate much memory.
            shape, expected = arrays["readout.weight"].shape, (score_count, 2 * unit_count)
            if shape != expected:
                raise ValueError(f"readout.weight has shape {shape}; expected {expected}")
            head = cls(layers, network.width, unit_count, score_count)
            head.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        except AttributeError, KeyError, RuntimeError, TypeError, ValueError:
            raise ModelError(
                "The model's fine-tuned layers do not fit its encoder. Train it again."
            ) from None
        head.to(network.model.device)
        return head

    def compute_token_vectors(self, essays: Sequence[EncodedEssay]) -> torch.Tensor:
        """Run `essays` through `layers`, and return a row for each token, essay after essay."""
        windows = [
            (states, essay_index)
            for essay_index, essay in enumerate(essays)
            for states in essay.window_states
        ]
        # Sorting makes windows of equal length adjacent, so that they share an attention call.
        windows.sort(key=lambda window: len(window[0]))
        # The special tokens get the essay index -1, so they sort first and are sliced off.
        token_essays = np.concatenate(
            [np.r_[-1, np.full(len(states) - 2, index), -1] for states, index in windows]
        )
        token_rows = np.argsort(token_essays, kind="stable")[2 * len(windows) :]
        packed_states = np.concatenate([states for states, _ in windows])
        device = self.score_mean.device
        hidden = run_layers(
            self.layers,
            torch.from_numpy(packed_states).to(device).float(),
            group_lengths(len(states) for states, _ in windows),
        )
        return hidden[torch.from_numpy(token_rows).to(device)]

    def forward(self, essays: Sequence[EncodedEssay]) -> torch.Tensor:
        """Return a row of standardized scores for each of `essays`, which must not be empty."""
        vectors = (self.compute_token_vectors(essays) - self.vector_mean) / self.vector_spread
        token_counts = [int(essay.sentence_lengths.sum()) for essay in essays]
        pooled_features = [
            torch.stack([activations.amax(0), activations.mean(0)], 1).flatten()
            for activations in self.units(vectors).relu().split(token_counts)
        ]
        return self.readout(torch.stack(pooled_features))

    def predict(self, essays: Sequence[EncodedEssay]) -> torch.Tensor:
        """Run `forward` without gradients on each of `essays` separately, for batch invariance."""
        with limit_to_one_thread(), torch.no_grad():
            return torch.cat([self([essay]) for essay in essays])

    def score_essay(self, essay: EncodedEssay) -> list[float]:
        """Return the holistic score of `essay`, followed by each trait's, on their own scales."""
        z_scores = self.predict([essay])[0] if essay.window_states else self.readout.bias
        return list((self.score_mean + self.score_spread * z_scores).tolist())


def merge_heads(
    heads: Sequence[RegressionHead], essays: Sequence[EncodedEssay]
) -> dict[str, Floats]:
    """Return the arrays of one head that approximates the mean of `heads` at a single head's cost.

    The fine-tuned layers start equal and change little, so they are averaged. The hidden units
    diverge, so they are concatenated. Averaging shrinks the scores, so the readout is rescaled to
    the mean and standard deviation of the ensemble's scores on `essays`.
    """
    states = [head.state_dict() for head in heads]
    tensors = {name: [state[name] for state in states] for name in states[0]}
    weights = {name: torch.stack(values).mean(0) for name, values in tensors.items()} | {
        "units.weight": torch.cat(tensors["units.weight"]),
        "units.bias": torch.cat(tensors["units.bias"]),
        "readout.weight": torch.cat(tensors["readout.weight"], 1) / len(heads),
    }
    unit_count, width = weights["units.weight"].shape
    merged_head = RegressionHead(heads[0].layers, width, unit_count, len(weights["score_mean"]))
    merged_head.to(heads[0].score_mean.device).load_state_dict(weights)
    actual = merged_head.predict(essays)
    expected = torch.stack([head.predict(essays) for head in heads]).mean(0)
    expected_std = expected.std(0, correction=0) + STD_EPSILON
    scale = expected_std / (actual.std(0, correction=0) + STD_EPSILON)
    weights["readout.weight"] *= scale[:, None]
    weights["readout.bias"] = (weights["readout.bias"] - actual.mean(0)) * scale + expected.mean(0)
    # Matrices are rounded to float16, which halves the model's size.
    return {
        name: (tensor.half() if tensor.dim() > 1 else tensor).cpu().numpy()
        for name, tensor in weights.items()
    }
