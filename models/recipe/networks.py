"""The proofreader's two networks in PyTorch, for training.

`corater.proofreading.bilstm` and `corater.proofreading.transformer` run them at inference. Each
outputs, for every token, one logit per `Edit` and a last logit for "a teacher would annotate it".
The modules' attribute names are the keys of the weight files, so they must not change.
"""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn.functional import dropout

from corater.proofreading.bilstm import LSTM_LAYER_COUNT
from corater.proofreading.edits import Edit
from corater.stages.encoder.lora import LORA_LAYER_COUNT, run_word_layers
from corater.stages.encoder.network import PretrainedEncoder

VOCABULARY_SIZE = 2500
TAG_COUNT = 128
"""A tag is one ASCII character."""
WORD_EMBEDDING_WIDTH = 40
TAG_EMBEDDING_WIDTH = 16
HIDDEN_WIDTH = 128
LSTM_STATE_WIDTH = 80
DROPOUT = 0.15
WORD_DROPOUT = 0.08
LORA_RANK = 16
HEAD_WIDTH = 256


class Example(NamedTuple):
    """The per-token inputs and labels of a sentence, or of a batch of equally long sentences.

    A sentence has either `edit_labels` or `error_labels`; the other is filled with -1.
    """

    word_ids: torch.Tensor
    """0 for a word that is not in the vocabulary."""
    tags: torch.Tensor
    numeric_features: torch.Tensor
    word_vectors: torch.Tensor
    """The encoder's states. They have zero width for the LSTM."""
    edit_labels: torch.Tensor
    """The `Edit` that corrects each token of a sentence with injected errors."""
    error_labels: torch.Tensor
    """1 where a teacher annotated a token of REALEC as an error, else 0."""


class LstmNetwork(nn.Module):  # type: ignore[misc]
    """A bidirectional LSTM over word embeddings, tag embeddings and numeric features."""

    def __init__(self, feature_count: int) -> None:
        """Create a network for tokens with `feature_count` numeric features."""
        super().__init__()
        input_width = WORD_EMBEDDING_WIDTH + TAG_EMBEDDING_WIDTH + feature_count
        self.words = nn.Embedding(VOCABULARY_SIZE + 1, WORD_EMBEDDING_WIDTH)
        self.tags = nn.Embedding(TAG_COUNT, TAG_EMBEDDING_WIDTH)
        nn.init.normal_(self.words.weight, std=0.2)
        self.first = nn.Linear(input_width, HIDDEN_WIDTH)
        self.lstm = nn.LSTM(
            HIDDEN_WIDTH, LSTM_STATE_WIDTH, LSTM_LAYER_COUNT, batch_first=True, bidirectional=True
        )
        self.last = nn.Linear(2 * LSTM_STATE_WIDTH + HIDDEN_WIDTH, HIDDEN_WIDTH)
        self.out = nn.Linear(HIDDEN_WIDTH, len(Edit) + 1)

    def forward(self, batch: Example) -> torch.Tensor:
        """Compute the logits of `batch`, with shape (sentences, tokens, len(Edit) + 1)."""
        keep_mask = torch.rand(batch.word_ids.shape) > WORD_DROPOUT * self.training
        word_embeddings = self.words(batch.word_ids * keep_mask)
        inputs = torch.cat([word_embeddings, self.tags(batch.tags), batch.numeric_features], -1)
        hidden = dropout(self.first(inputs).relu(), DROPOUT, self.training)
        states = dropout(torch.cat([self.lstm(hidden)[0], hidden], -1), DROPOUT, self.training)
        return self.out(self.last(states).relu())


class LoraLinear(nn.Module):  # type: ignore[misc]
    """A frozen linear layer plus a trainable low-rank update that starts at zero."""

    def __init__(self, frozen: nn.Linear) -> None:
        """Wrap the pretrained layer `frozen`."""
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(frozen.in_features, LORA_RANK, bias=False)
        self.up = nn.Linear(LORA_RANK, frozen.out_features, bias=False)
        nn.init.normal_(self.down.weight, std=frozen.in_features**-0.5)
        nn.init.zeros_(self.up.weight)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Apply the frozen layer and the update to `inputs`, and sum the two."""
        return self.frozen(inputs) + self.up(self.down(inputs))


class LoraNetwork(nn.Module):  # type: ignore[misc]
    """Encoder layers with low-rank updates, followed by a feed-forward head."""

    def __init__(self, encoder: PretrainedEncoder, feature_count: int) -> None:
        """Adapt the next layers of `encoder`, for tokens with `feature_count` numeric features."""
        super().__init__()
        self.layers = encoder.load_next_layers(LORA_LAYER_COUNT).requires_grad_(False)
        for name, module in list(self.layers.named_modules()):
            if isinstance(module, nn.Linear):
                self.layers.set_submodule(name, LoraLinear(module))
        # The vectors of the start and end tokens are initialized from an arbitrary sentence.
        ((_, states),) = encoder.compute_states([encoder.tokenize("The dog is good.")])
        self.ends = nn.Parameter(torch.tensor(states[[0, -1]]).float())
        self.last = nn.Linear(encoder.width + feature_count, HEAD_WIDTH)
        self.out = nn.Linear(HEAD_WIDTH, len(Edit) + 1)
        with torch.no_grad():  # most tokens are correct
            self.out.bias[Edit.KEEP], self.out.bias[-1] = 5, -2

    def forward(self, batch: Example) -> torch.Tensor:
        """Compute the logits of `batch`, with shape (sentences, tokens, len(Edit) + 1)."""
        states = run_word_layers(self.layers, self.ends, batch.word_vectors.unbind())
        inputs = torch.cat([states.view(batch.word_vectors.shape), batch.numeric_features], -1)
        return self.out(self.last(inputs).relu())
