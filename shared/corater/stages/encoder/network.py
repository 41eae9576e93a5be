"""The pretrained transformer and its tokenizer."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import numpy as np
import torch
import transformers
from tokenizers import Encoding, Tokenizer

from corater.errors import InputError, ModelError, format_list
from corater.schema.record import Floats, Ints
from corater.stages.encoder.layers import (
    BERT_MODEL_TYPES,
    group_lengths,
    limit_to_one_thread,
    run_layers,
)
from corater.stages.encoder.sentences import TokenIds

_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 1024, 16_384
"""A forward pass takes windows until it has this many tokens. Larger batches are no faster."""
_MIN_BATCH_TOKENS = 16
"""BLAS multiplies smaller matrices with other kernels, which round differently."""
_LOCAL_LOAD_OPTIONS = frozendict(local_files_only=True, trust_remote_code=False)


class PretrainedEncoder:
    """The first layers of a pretrained encoder, frozen."""

    def __init__(self, directory: Path, depth: float, device: str) -> None:
        """Load the tokenizer and the model.

        Args:
            directory: Holds the files in `CHECKPOINT_FILES`.
            depth: The fraction of the layers to load.
            device: A PyTorch device name.

        Raises:
            ModelError: The checkpoint is incomplete, or is not a BERT-style encoder.
            InputError: PyTorch cannot use `device`.
        """
        self._directory = directory
        try:
            self.tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
            self.tokenizer.no_padding()
            self.tokenizer.no_truncation()
            self.tokenizer.encode_special_tokens = True  # a student's "</s>" is ordinary text
            # Encoding a one-token text reveals the IDs of the start and end tokens.
            self._start_id, probe_id, self._end_id = self.tokenizer.encode("a").ids
            self._total_layer_count = _load_config(directory).num_hidden_layers
            self.model = _load_model(directory, max(round(depth * self._total_layer_count), 1))
            # The special tokens take two positions, and RoBERTa leaves two more unused.
            self.max_window_tokens: int = self.model.config.max_position_embeddings - 4
            self.width = self._encode_batch([(probe_id,)])[0].shape[1]
        except Exception as error:  # the three libraries have no common exception type
            raise ModelError(
                f"The encoder in {directory} does not load ({type(error).__name__}). It must be "
                "whole, and an encoder like BERT that needs no code of its own."
            ) from None
        self.model.to(resolve_device(device))

    @property
    def is_on_cpu(self) -> bool:
        return bool(self.model.device.type == "cpu")

    def tokenize(self, sentence: str) -> TokenIds:
        """Return the token IDs of `sentence`, without special tokens."""
        return tuple(self._run_tokenizer(sentence).ids)

    def decode_vocabulary(self) -> list[str]:
        """Return the text of each token ID."""
        token_ids = range(self.tokenizer.get_vocab_size())
        return [self.tokenizer.decode([token_id]) for token_id in token_ids]

    def find_first_tokens(self, sentence: str, word_offsets: Sequence[int]) -> Ints:
        """Return the index of the token of `sentence` at each of the character `word_offsets`."""
        # Subtracting 1 undoes the space that `_run_tokenizer` prepends.
        token_ends = [end - 1 for _, end in self._run_tokenizer(sentence).offsets]
        return np.searchsorted(token_ends, word_offsets, side="right")

    def compute_states(
        self, windows: Iterable[TokenIds], thread_count: int = 1
    ) -> Iterator[tuple[TokenIds, Floats]]:
        """Yield each distinct window with its hidden states, in no particular order.

        The states have shape (len(window) + 2, width), including the start and end tokens. They are
        computed in float32 and rounded to float16, the precision in which training caches them.

        Args:
            windows: Sequences of at most `max_window_tokens` token IDs.
            thread_count: The number of batches to run concurrently.
        """
        batches: list[list[TokenIds]] = []
        # `batch_tokens` starts at the limit, so that the first window opens a batch.
        batch_tokens = token_limit = _CPU_BATCH_TOKENS if self.is_on_cpu else _GPU_BATCH_TOKENS
        # Sorting makes windows of equal length adjacent, so that they share an attention call.
        for window in sorted(dict.fromkeys(windows), key=len):
            if batch_tokens >= token_limit:
                batches.append([])
                batch_tokens = 0
            batches[-1].append(window)
            batch_tokens += len(window) + 2
        with ThreadPoolExecutor(thread_count) as pool:
            states = (pool.map if thread_count > 1 else map)(self._encode_batch, batches)
            yield from zip(chain(*batches), chain.from_iterable(states), strict=True)

    def require_tunable(self, layer_count: int) -> None:
        """Raise `InputError` unless the next `layer_count` layers exist and can be fine-tuned."""
        config = self.model.config
        if config.model_type not in BERT_MODEL_TYPES:
            raise InputError(
                f"An encoder of the kind {config.model_type!r} cannot be fine-tuned. Use one of "
                f"the kinds {format_list(BERT_MODEL_TYPES)}, or leave out --fine-tune."
            )
        if config.num_hidden_layers + layer_count > self._total_layer_count:
            raise InputError("The encoder has too few layers to fine-tune. Use a deeper one.")

    def load_next_layers(self, layer_count: int) -> torch.nn.ModuleList:
        """Load the `layer_count` pretrained layers that follow the frozen layers."""
        model = _load_model(self._directory, self.model.config.num_hidden_layers + layer_count)
        return model.encoder.layer[-layer_count:]

    def _run_tokenizer(self, sentence: str) -> Encoding:
        # After a space, the first word gets the token that it would have within a text.
        return self.tokenizer.encode(f" {sentence}", add_special_tokens=False)

    def _encode_batch(self, windows: list[TokenIds]) -> list[Floats]:
        sequences = [(self._start_id, *window, self._end_id) for window in windows]
        sequences *= -(-_MIN_BATCH_TOKENS // sum(map(len, sequences)))  # repeat a tiny batch
        lengths, model = list(map(len, sequences)), self.model
        group_shapes = group_lengths(lengths)
        token_ids = torch.tensor(list(chain(*sequences)), device=model.device)
        flat_groups = token_ids.split([count * length for count, length in group_shapes])
        groups = map(torch.Tensor.view, flat_groups, group_shapes, strict=True)
        with limit_to_one_thread(), torch.inference_mode():
            if model.config.model_type in BERT_MODEL_TYPES:
                hidden = torch.cat([model.embeddings(group).flatten(0, 1) for group in groups])
                hidden = run_layers(model.encoder.layer, hidden, group_shapes)
            else:
                outputs = [model(group).last_hidden_state.flatten(0, 1) for group in groups]
                hidden = torch.cat(outputs)
        return np.split(hidden.half().cpu().numpy(), np.cumsum(lengths))[: len(windows)]


def resolve_device(name: str) -> torch.device:
    """Return the device called `name`, or raise `InputError` if a tensor cannot be put on it."""
    try:
        torch.zeros(1, device=name).cpu()
    except AssertionError, ImportError, RuntimeError:
        raise InputError(
            f"PyTorch cannot use the device {name!r} here. Name one such as cpu, cuda or mps, and "
            "install a build of PyTorch that supports it."
        ) from None
    return torch.device(name)


def _load_config(directory: Path) -> transformers.PreTrainedConfig:
    return transformers.AutoConfig.from_pretrained(directory, **_LOCAL_LOAD_OPTIONS)


def _load_model(directory: Path, layer_count: int) -> transformers.PreTrainedModel:
    transformers.logging.set_verbosity_error()  # otherwise it lists every unused weight
    transformers.logging.disable_progress_bar()
    config = _load_config(directory)
    config.num_hidden_layers = layer_count
    model, loading_info = transformers.AutoModel.from_pretrained(
        directory,
        config=config,
        use_safetensors=True,
        dtype=torch.float32,
        attn_implementation="eager",  # the config could name a kernel to download from the hub
        output_loading_info=True,
        **_LOCAL_LOAD_OPTIONS,
    )
    # A missing weight would be initialized at random. The pooler's output is never used.
    missing_keys = [key for key in loading_info["missing_keys"] if not key.startswith("pooler.")]
    if missing_keys:
        raise ValueError(f"the checkpoint lacks the weights {format_list(missing_keys)}")
    return model.eval()
