"""Train the welfare classifier: `python -m models.recipe.welfare EWT_DIR`."""

import argparse
from pathlib import Path

import numpy as np
import torch

from corater.referrals.welfare.classifier import DATA_DIRECTORY
from corater.referrals.welfare.encoder import SentenceEncoder

from .encoder import export_encoder
from .examples import TrainingCorpus, build_vocabulary
from .screen import train_screen
from .second_stage import train_svm, train_word_pair_model


def main() -> None:
    """Write encoder.npz and classifier.npz to the output directory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ewt", type=Path, help="the directory of UD English-EWT")
    parser.add_argument("--out", type=Path, default=Path(str(DATA_DIRECTORY)))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    vocabulary = build_vocabulary()
    corpus = TrainingCorpus(vocabulary, arguments.ewt)
    encoder_arrays = export_encoder(vocabulary.words)
    screen_arrays = train_screen(vocabulary.words, corpus)
    # The files are not compressed, since inflating them would delay every start-up.
    np.savez(arguments.out / "encoder.npz", **encoder_arrays)
    np.savez(
        arguments.out / "classifier.npz",
        words=np.frombuffer(" ".join(vocabulary.words).encode(), np.uint8),
        **train_word_pair_model(corpus),
        **screen_arrays,
        **train_svm(SentenceEncoder(encoder_arrays), corpus, screen_arrays),
    )


if __name__ == "__main__":
    main()
