"""The transformer edit tagger, for models that have the default encoder.

The tagger passes the encoder's token vectors through the encoder's last two layers, adapted to
find errors. `models/recipe/networks.py` defines the network for training.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from corater.proofreading.bilstm import (
    EditProbabilities,
    TaggerWeights,
    iter_segment_batches,
    split_into_segments,
)
from corater.proofreading.features import TokenFeatures
from corater.schema.payload import Payload, Tokens
from corater.schema.record import Floats
from corater.schema.stage import Stage
from corater.schema.tags import Tag
from corater.schema.token_label import TokenLabel
from corater.serialization.model_file import ModelFile
from corater.stages import encoder
from corater.stages.encoder.embedding import Embedder
lazy from corater.stages.encoder.lora import LoraLayers  # it imports PyTorch

# The tagger was trained with this encoder, which is the default encoder.
ENCODER_DIGEST = "9ef463e012db9f2b2ff065bc47d2c986"
ENCODER_DEPTH = 2 / 3


class TransformerTagger:
    """Predicts each token's edit from the vectors of `embedder`, with the adapted `weights`."""

    def __init__(self, embedder: Embedder, weights: TaggerWeights) -> None:
        self._embedder, self._weights = embedder, weights
        self._layers = LoraLayers(embedder.network, weights)

    def __call__(
        self, features: TokenFeatures, words: Sequence[str], tokens: Tokens
    ) -> EditProbabilities:
        """Tag `words`, which have these `features`, and the spacing and sentences of `tokens`."""
        vectors = compute_word_vectors(self._embedder, words, tokens.spaces, tokens.sentences)
        outputs = [
            self._layers([vectors[start:end] for start, end in segments])
            for segments in iter_segment_batches(split_into_segments(tokens.sentences, len(words)))
        ]
        return self._weights.apply_output_layers(np.vstack(outputs), features.numeric_features)


def load_transformer_tagger(model_file: ModelFile) -> TransformerTagger | None:
    """Return the tagger, or None unless `model_file` has the tagger's training encoder."""
    if Stage.ENCODER not in model_file.manifest.stages:
        return None
    encoder_model = model_file.load_part(Stage.ENCODER, encoder.EncoderModel)
    checkpoint, parameters = encoder_model.checkpoint, encoder_model.parameters
    if (checkpoint.digest, parameters.depth) != (ENCODER_DIGEST, ENCODER_DEPTH):
        return None
    return _get_tagger(Embedder(encoder.load_network(checkpoint, parameters), parameters))


@lru_cache(maxsize=1)
def _get_tagger(embedder: Embedder) -> TransformerTagger:
    return TransformerTagger(embedder, TaggerWeights.from_package("neural"))


def compute_word_vectors(
    embedder: Embedder, words: Sequence[str], spaces: str, sentence_starts: Sequence[int]
) -> Floats:
    """Encode a text, including what scoring hides: names, spelling and text without credit.

    Args:
        embedder: The encoder.
        words: The tokens as the student wrote them.
        spaces: For each token, `1` if whitespace follows it, else `0`.
        sentence_starts: The index of each sentence's first token.

    Returns:
        An array of shape (tokens, width). A token that the encoder skips has a zero vector.
    """
    tokens = Tokens(
        words=" ".join(word.split()[-1] for word in words),  # a name is one token of several words
        tags=Tag.OTHER * len(words),
        spaces=spaces,
        sentences=tuple(sentence_starts),
    )
    payload = Payload(
        id="", prompt="", tokens=tokens, token_labels=chr(TokenLabel.EARNED) * len(words)
    )
    encoded_indices, encoded_vectors = embedder.compute_word_vectors(payload)
    vectors = np.zeros((len(words), embedder.network.width), np.float16)
    vectors[encoded_indices] = encoded_vectors
    return vectors
