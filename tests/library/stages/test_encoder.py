"""The encoder stage's components, run on real encoders: the smaller one where either will do.

PyTorch is imported inside the tests, since pytest resolves lazy imports during collection.
"""

import json
import shutil
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corater.errors import InputError, ModelError
from corater.numerics.cross_validation import FOLD_COUNT
from corater.schema.payload import Payload, Tokens
from corater.stages.encoder import EncoderOptions, check_device, checkpoint, load_network
from corater.stages.encoder.checkpoint import (
    CHECKPOINT_FILES,
    DEFAULT_ENCODER,
    PINNED_CHECKPOINTS,
    SMALL_ENCODER,
    identify_checkpoint,
    locate_checkpoint,
)
from corater.stages.encoder.embedding import Embedder, EncodedEssay, TokenizedEssay
from corater.stages.encoder.off_topic_sentences import OffTopicSentenceDetector
from corater.stages.encoder.parameters import (
    EncoderParameters,
    OffTopicSentenceParameters,
    TuningParameters,
)
from corater.stages.encoder.sentences import extract_credited_sentences

FAST_TUNING = TuningParameters(layer_count=1, epochs=2, min_batches_per_epoch=8)


@pytest.fixture(scope="module")
def small_checkpoint():
    return identify_checkpoint(SMALL_ENCODER)


@pytest.fixture(scope="module")
def roberta_network():
    return load_network(identify_checkpoint(DEFAULT_ENCODER), EncoderParameters())


@pytest.fixture(scope="module")
def network(small_checkpoint):
    return load_network(small_checkpoint, EncoderParameters())


@pytest.fixture
def encoder_directory(small_checkpoint, tmp_path):
    """The small encoder in a local directory, with a configuration file that can be edited."""
    source_directory, directory = locate_checkpoint(small_checkpoint), tmp_path / "my encoder"
    directory.mkdir()
    shutil.copy(source_directory / CHECKPOINT_FILES[0], directory)
    for name in CHECKPOINT_FILES[1:]:
        (directory / name).symlink_to(source_directory / name)
    return directory


def update_config(encoder_directory, **overrides):
    path = encoder_directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | overrides))


def build_payload(words, spaces, token_labels, sentences=(0,)):
    tokens = Tokens(words=words, tags="n" * len(spaces), spaces=spaces, sentences=sentences)
    return Payload(id="1", prompt="p", tokens=tokens, token_labels=token_labels)


def tokenize_sentence(network, text):
    """Return an essay that has `text` as its only sentence and its only window."""
    return TokenizedEssay([network.tokenize(text)], [network.tokenize(text)])


def test_encoder_input_has_only_credited_tokens_and_one_placeholder_for_names():
    words = "@PERSON1 ca n't , zzz go . Buy now . Ask @CAPS2 ."
    payload = build_payload(words, "1000001101101", "....g..ooo...", sentences=(0, 7, 10))
    first_sentence, second_sentence = extract_credited_sentences(payload)
    assert first_sentence == ("X can't, go.", [0, 1, 2, 3, 5, 6], [0, 2, 4, 7, 9, 11])
    assert second_sentence.text == "Ask X."
    assert extract_credited_sentences(Payload(id="1", prompt="p")) == []


@pytest.mark.parametrize("name", [DEFAULT_ENCODER, SMALL_ENCODER])
def test_token_vectors_equal_the_fourth_layer_of_the_transformers_model(name):
    import torch
    from transformers import AutoModel

    network = load_network(identify_checkpoint(name), EncoderParameters())
    directory = locate_checkpoint(PINNED_CHECKPOINTS[name])
    sentence = "Gardens teach biology, and they soak up rain."
    token_ids = torch.tensor([network.tokenizer.encode(f" {sentence}").ids])
    with torch.inference_mode():
        reference_output = AutoModel.from_pretrained(directory)(
            token_ids, output_hidden_states=True
        )
    ((_, vectors),) = network.compute_states([network.tokenize(sentence)])
    np.testing.assert_allclose(vectors, reference_output.hidden_states[4][0], rtol=1e-3, atol=1e-4)


def test_generic_forward_pass_matches_the_packed_bert_forward_pass(network, monkeypatch):
    windows = [(100,), (200, 300), (400, 500), tuple(range(600, 640))]
    packed_states = dict(network.compute_states(windows))
    monkeypatch.setattr("corater.stages.encoder.network.BERT_MODEL_TYPES", ())
    for window, vectors in network.compute_states(windows):
        np.testing.assert_allclose(vectors, packed_states[window], rtol=1e-3, atol=1e-4)


def test_each_word_has_the_vector_of_its_first_token(roberta_network):
    network = roberta_network
    payload = build_payload(
        "Skip ! Photosynthesis ca n't stop .", "0110101", "oo.....", sentences=(0, 2)
    )
    window = network.tokenize("Photosynthesis can't stop.")
    pieces = [network.tokenizer.decode([token]) for token in window]
    assert pieces == [" Photos", "ynthesis", " can", "'t", " stop", "."]
    ((_, states),) = network.compute_states([window])
    word_indices, vectors = Embedder(network, EncoderParameters()).compute_word_vectors(payload)
    assert word_indices.tolist() == [2, 3, 4, 5, 6]
    np.testing.assert_array_equal(vectors, states[1:][[0, 2, 2, 4, 5]])


@given(st.lists(st.from_regex(r"[^\s@]{1,20}", fullmatch=True), max_size=30), st.integers(16, 126))
def test_windows_are_balanced_and_encode_special_tokens_as_plain_text(
    roberta_network, words, max_window_tokens
):
    network = roberta_network
    words = ["<s>", *words, "</s><mask>"]
    payload = build_payload(" ".join(words), "1" * len(words), "." * len(words), sentences=(0, 1))
    embedder = Embedder(network, EncoderParameters(window_tokens=max_window_tokens))
    sentences, windows = embedder.tokenize_essay(payload)
    tokens = [token for window in windows for token in window]
    window_sizes = list(map(len, windows))
    assert network.tokenizer.decode(tokens, skip_special_tokens=True) == f" {' '.join(words)}"
    assert [*sentences[0], *sentences[1]] == tokens
    assert max(window_sizes) <= min(max_window_tokens, min(window_sizes) + 1)


def test_sentence_vector_is_the_mean_of_its_tokens_across_windows():
    first_window_states = np.array([[9], [1], [2], [9]])
    second_window_states = np.array([[9], [6], [7], [9]])
    essay = EncodedEssay([(5,), (5, 5, 5)], [first_window_states, second_window_states], 1)
    assert essay.sentence_vectors.tolist() == [[1], [5]]


@settings(max_examples=10)
@given(st.lists(st.lists(st.integers(5, 30_000), min_size=1, max_size=4).map(tuple), max_size=12))
def test_window_vectors_do_not_depend_on_the_batch(network, windows):
    batch_states = list(network.compute_states(windows * 2, thread_count=2))
    assert sorted(window for window, _ in batch_states) == sorted(set(windows))
    for window, vectors in batch_states:
        ((_, expected_vectors),) = network.compute_states([window])
        # The tolerance allows for processors whose rounding depends on the batch shape.
        np.testing.assert_allclose(vectors, expected_vectors, rtol=1e-3, atol=1e-5)


def test_token_limit_truncates_noise_but_not_prose_of_maximum_length(roberta_network):
    embedder = Embedder(roberta_network, EncoderParameters())

    def count_tokens(sentence, repeat_count):
        word_count = len(sentence.split()) * repeat_count
        payload = build_payload(
            " ".join([sentence] * repeat_count), "1" * word_count, "." * word_count
        )
        return embedder.tokenize_essay(payload).token_count

    assert count_tokens("it is a fine day", 5_800) == 29_000  # 98,600 characters
    assert count_tokens("\N{TETRAGRAM FOR CENTRE}" * 9, 10_000) == 32_000


@pytest.fixture(scope="module")
def off_topic_setup():
    """Return an essay generator, 30 on-topic essays, and a function that fits a detector.

    A sentence has ten tokens, with IDs 0 to 11 if it is on topic and 10 to 99 if it is not.
    """
    rng = np.random.default_rng(0)
    topic_vectors = rng.normal(size=(4, 64))

    def generate_sentence(is_off_topic):
        tokens = rng.integers(10, 100, 10) if is_off_topic else rng.integers(0, 12, 10)
        vector = rng.normal(1, 2, 64) if is_off_topic else rng.normal(size=4) @ topic_vectors
        return tuple(tokens), np.tile(vector + rng.normal(0, 0.3, 64), (12, 1))

    def generate_essay(off_topic_flags):
        return EncodedEssay(*zip(*map(generate_sentence, off_topic_flags), strict=True), 64)

    essays = [generate_essay([False] * 10) for _ in range(30)]
    folds = np.arange(30) % FOLD_COUNT
    off_topic_vectors = generate_essay([True] * 50).sentence_vectors
    english_frequencies = np.full(100, 0.01)

    def fit_detector(training_essays):
        return OffTopicSentenceDetector.fit(
            training_essays,
            folds,
            off_topic_vectors,
            english_frequencies,
            OffTopicSentenceParameters(),
        )

    return generate_essay, essays, fit_detector


def test_sentence_unlike_the_training_essays_and_its_neighbors_is_off_topic(off_topic_setup):
    generate_essay, essays, fit_detector = off_topic_setup
    detector, _ = fit_detector(essays)
    mixed_essay = generate_essay([index == 4 for index in range(10)])
    probabilities = detector.predict_probabilities(mixed_essay)
    assert probabilities[4] > 0.95 and np.median(probabilities) < 0.05
    assert detector.compute_rate(mixed_essay) == pytest.approx(10 / np.sqrt(100 + 20), rel=0.2)
    assert detector.predict_probabilities(generate_essay([True])) > 0.95
    assert detector.compute_rate(EncodedEssay([], [], 64)) == 0


def test_fold_detector_excludes_the_tokens_of_its_held_out_essays(off_topic_setup):
    generate_essay, essays, fit_detector = off_topic_setup
    off_topic_essay = generate_essay([True] * 10)
    detector, (fold_detector, *_) = fit_detector([off_topic_essay, *essays[1:]])
    token = max(off_topic_essay.sentences[0])
    assert fold_detector.keyness[token] == pytest.approx(np.log(0.2), abs=1e-3)
    assert detector.keyness[token] > fold_detector.keyness[token]


class TuningData(NamedTuple):
    embedder: Embedder
    essays: list[EncodedEssay]
    scores: np.ndarray
    folds: np.ndarray

    def train_heads(self, scores, parameters):
        from corater.stages.encoder.tuning import train_fold_heads

        return train_fold_heads(
            self.embedder, self.essays, scores, self.folds, parameters, 0, float
        )


@pytest.fixture(scope="module")
def tuning_data(network):
    """Forty encoded answers whose score depends on one word."""
    embedder = Embedder(network, EncoderParameters())
    texts = [
        f"The {noun} {verb} {letter}"
        for letter in "abcd"
        for verb in ("die", "grow")
        for noun in ("cells", "roots", "leaves", "seeds", "stems")
    ]
    essays = list(embedder.encode_essays([tokenize_sentence(network, text) for text in texts], {}))
    scores = np.array([["grow" in text] for text in texts], float)
    return TuningData(embedder, essays, scores, folds=np.arange(40) % FOLD_COUNT)


@pytest.fixture(scope="module")
def fold_heads(tuning_data):
    return tuning_data.train_heads(tuning_data.scores, FAST_TUNING)


@pytest.fixture(scope="module")
def merged_arrays(tuning_data, fold_heads):
    from corater.stages.encoder.head import merge_heads

    return merge_heads(fold_heads, tuning_data.essays)


def test_fine_tuning_updates_the_fifth_pretrained_layer(small_checkpoint, merged_arrays):
    from safetensors.numpy import load_file

    pretrained_arrays = load_file(locate_checkpoint(small_checkpoint) / "model.safetensors")
    pretrained_weight = pretrained_arrays["encoder.layer.4.output.dense.weight"]
    change = np.linalg.norm(merged_arrays["layers.0.output.dense.weight"] - pretrained_weight)
    assert 0.002 < change / np.linalg.norm(pretrained_weight) < 0.1  # rounding alone gives 0.0002


def test_fold_heads_and_the_merged_head_generalize_to_unseen_answers(
    network, tuning_data, fold_heads, merged_arrays
):
    from corater.stages.encoder.head import RegressionHead

    embedder, essays, scores, folds = tuning_data
    held_out_scores = [
        fold_heads[fold].score_essay(encoded_essay)
        for encoded_essay, fold in zip(essays, folds, strict=True)
    ]
    assert np.mean(np.square(held_out_scores - scores)) < scores.var() / 2

    merged_head = RegressionHead.from_arrays(merged_arrays, network, FAST_TUNING)
    new_essays = [
        tokenize_sentence(network, f"Most flowers {verb} fast") for verb in ("die", "grow")
    ]
    low_score, high_score = map(merged_head.score_essay, embedder.encode_essays(new_essays, {}))
    assert high_score[0] > low_score[0] + 0.25

    mean_fold_score = np.mean([head.score_essay(essays[0]) for head in fold_heads])
    assert merged_head.score_essay(essays[0]) == pytest.approx([mean_fold_score], abs=0.05)
    empty_essay = EncodedEssay([], [], network.width)
    assert merged_head.score_essay(empty_essay) == pytest.approx([0.5], abs=0.1)


def test_each_fold_head_is_trained_only_on_the_other_folds(tuning_data):
    _, essays, scores, folds = tuning_data
    parameters = TuningParameters(epochs=1, min_batches_per_epoch=8)
    flipped_scores = np.where(folds[:, None] == 0, 1 - scores, scores)
    heads = tuning_data.train_heads(scores, parameters)
    flipped_heads = tuning_data.train_heads(flipped_scores, parameters)
    is_unchanged = [
        head.score_essay(essays[0]) == flipped_head.score_essay(essays[0])
        for head, flipped_head in zip(heads, flipped_heads, strict=True)
    ]
    assert is_unchanged == [True, False, False, False, False]


@pytest.mark.parametrize("name", ["layers.0.output.dense.weight", "score_mean"])
def test_tuned_array_of_the_wrong_shape_is_rejected(network, merged_arrays, name):
    from corater.stages.encoder.head import RegressionHead

    corrupt_arrays = merged_arrays | {name: np.zeros(10**6, np.int8)}
    with pytest.raises(ModelError, match="do not fit its encoder"):
        RegressionHead.from_arrays(corrupt_arrays, network, FAST_TUNING)


def test_fine_tuning_is_rejected_for_too_few_layers_or_an_unsupported_model_type(
    small_checkpoint, monkeypatch
):
    parameters = EncoderParameters(fine_tuning=TuningParameters(layer_count=3))
    with pytest.raises(InputError, match="too few layers"):
        EncoderOptions(
            checkpoint=small_checkpoint, fine_tune=True, parameters=parameters
        ).load_network()
    monkeypatch.setattr("corater.stages.encoder.network.BERT_MODEL_TYPES", ("roberta",))
    with pytest.raises(InputError, match="'bert' cannot be fine-tuned"):
        EncoderOptions(checkpoint=small_checkpoint, fine_tune=True).load_network()


def test_local_checkpoint_is_used_only_if_its_digest_matches(
    small_checkpoint, encoder_directory, monkeypatch
):
    local_checkpoint = identify_checkpoint(str(encoder_directory))
    assert local_checkpoint.name == "my-encoder"
    assert local_checkpoint.digest == small_checkpoint.digest
    monkeypatch.setattr(checkpoint, "_directories_by_digest", {})
    with pytest.raises(ModelError, match=r"not on this machine\. Set CORATER_ENCODER"):
        locate_checkpoint(local_checkpoint)
    monkeypatch.setenv("CORATER_ENCODER", str(encoder_directory))
    assert locate_checkpoint(local_checkpoint) == encoder_directory
    update_config(encoder_directory, layer_norm_eps=0.1)
    with pytest.raises(ModelError, match="differs from those on this machine"):
        locate_checkpoint(local_checkpoint)


def test_checkpoint_name_in_a_model_is_neither_downloaded_nor_opened_as_a_path(
    small_checkpoint, encoder_directory, monkeypatch
):
    monkeypatch.setattr(checkpoint, "_directories_by_digest", {})
    renamed_directory = encoder_directory.rename(encoder_directory.with_name("plain"))
    monkeypatch.setattr("socket.socket", lambda *_: pytest.fail("It used the network."))
    for name in ("someone/else", str(renamed_directory), f"../../../../../..{renamed_directory}"):
        with pytest.raises(ModelError, match=r"not on this machine.*hf download"):
            locate_checkpoint(small_checkpoint.model_copy(update={"name": name}))
    assert locate_checkpoint(small_checkpoint).name == small_checkpoint.revision


@pytest.fixture
def requested_revisions(small_checkpoint, monkeypatch):
    """The revisions that the hub's client is asked for. It answers with the small encoder."""
    directory, revisions = locate_checkpoint(small_checkpoint), []

    def download_snapshot(name, revision, allow_patterns):
        revisions.append(revision)
        return directory

    monkeypatch.setattr(checkpoint, "snapshot_download", download_snapshot)
    monkeypatch.setattr(checkpoint, "_directories_by_digest", {})
    return revisions


def test_pinned_encoder_is_downloaded_only_if_absent_and_must_have_its_digest(
    requested_revisions, monkeypatch, tmp_path
):
    pinned_checkpoint = identify_checkpoint(SMALL_ENCODER)
    assert requested_revisions == []
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="do not have the pinned digest"):
        identify_checkpoint(SMALL_ENCODER)
    assert requested_revisions == [pinned_checkpoint.revision]


def test_encoder_name_can_select_a_revision(small_checkpoint, requested_revisions):
    assert identify_checkpoint(f"{SMALL_ENCODER}@v2") == small_checkpoint
    assert requested_revisions == ["v2"]


def test_pickled_weights_are_rejected(encoder_directory):
    (encoder_directory / "model.safetensors").rename(encoder_directory / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        identify_checkpoint(str(encoder_directory))


def test_custom_code_in_a_checkpoint_is_never_executed(encoder_directory):
    (encoder_directory / "own.py").write_text(f"open({str(encoder_directory / 'ran')!r}, 'w')")
    update_config(
        encoder_directory, model_type="own", auto_map={"AutoConfig": "own.C", "AutoModel": "own.M"}
    )
    with pytest.raises(ModelError, match="needs no code of its own"):
        EncoderOptions(checkpoint=identify_checkpoint(str(encoder_directory))).load_network()
    assert not (encoder_directory / "ran").exists()


def test_checkpoint_with_missing_layers_is_rejected(encoder_directory):
    update_config(encoder_directory, num_hidden_layers=12)
    with pytest.raises(ModelError, match="must be whole"):
        EncoderOptions(checkpoint=identify_checkpoint(str(encoder_directory))).load_network()


def test_checkpoint_that_is_neither_a_directory_nor_on_the_hub_is_rejected(tmp_path):
    with pytest.raises(InputError, match="is not a directory, and could not be downloaded"):
        identify_checkpoint(str(tmp_path / "missing"))


@pytest.mark.parametrize("device", ["abacus", "cuda:99"])
def test_unavailable_device_is_rejected(device):
    with pytest.raises(InputError, match=f"cannot use the device '{device}'"):
        check_device(device)
