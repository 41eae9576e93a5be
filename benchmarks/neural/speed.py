"""Speed on one core, the encoder worker's memory and latency, and whether a score depends on the
batch or the workers. None of these measurements uses the encoding cache."""

import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from benchmarks.accuracy import MetricValues
from benchmarks.neural.precision import ScorePairs, compare_scores, score_texts
from benchmarks.speed.processes import list_process_tree, read_peak_megabytes
from corater import Model
from corater.stages.encoder.layers import limit_to_one_thread
from tests.support.servers import RedisServer
from tests.support.service import WorkerSubprocess, serve_in_process

BERT_CHECKPOINT = "google-bert/bert-base-uncased"
BERT_REVISION = "86b5e0934494bd15c9632b12f734a8a67f723594"


def measure_speed(model: Model, texts: Sequence[str]) -> MetricValues:
    """Score `texts` with `model` singly, in a batch and through workers, beside BERT-base."""
    encode_with_bert = _load_bert()
    score_texts(model, texts[:1])  # Warm both up.
    encode_with_bert(texts[0])
    single_scores, single_seconds, bert_seconds = [], 0.0, 0.0
    for text in texts:  # Alternate, so that a change in the machine's load affects both.
        scores, seconds = _call_with_timing(score_texts, model, [text])
        single_scores += scores
        single_seconds += seconds
        bert_seconds += _call_with_timing(encode_with_bert, text)[1]
    batch_scores, batch_seconds = _call_with_timing(score_texts, model, texts)
    worker_scores, worker_metrics = _score_with_workers(model, texts)
    return {
        "essays": len(texts),
        "words each": np.mean([len(text.split()) for text in texts]),
        "BERT-base: seconds each": bert_seconds / len(texts),
        "in a batch: seconds each": batch_seconds / len(texts),
        "in a batch: times BERT's speed": bert_seconds / batch_seconds,
        "alone: times BERT's speed": bert_seconds / single_seconds,
        **compare_scores("alone", single_scores, batch_scores),
        **compare_scores("workers", worker_scores, batch_scores),
        **worker_metrics,
    }


def _call_with_timing[T](function: Callable[..., T], *arguments: object) -> tuple[T, float]:
    """Return the function's result and its CPU seconds."""
    start_time = time.process_time()
    return function(*arguments), time.process_time() - start_time


def _load_bert() -> Callable[[str], object]:
    """Return an encoder with all twelve layers in float32, on unpadded windows of 512 tokens."""
    tokenizer = AutoTokenizer.from_pretrained(BERT_CHECKPOINT, revision=BERT_REVISION)
    bert = AutoModel.from_pretrained(BERT_CHECKPOINT, revision=BERT_REVISION)

    def encode_text(text: str) -> object:
        windows = tokenizer(text, truncation=True, return_overflowing_tokens=True)["input_ids"]
        with limit_to_one_thread(), torch.inference_mode():
            return [bert(torch.tensor([window])).last_hidden_state.mean(1) for window in windows]

    return encode_text


def _score_with_workers(model: Model, texts: Sequence[str]) -> tuple[ScorePairs, MetricValues]:
    """Submit each text as a live essay, once the previous one's score is back."""
    prompt, scores, latencies = model.resolve_prompt(None), [], []
    with (
        tempfile.TemporaryDirectory() as state_directory,
        RedisServer() as redis,
        serve_in_process(Path(state_directory), model.file, redis_url=redis.url) as api,
        WorkerSubprocess("all", redis.url),
        WorkerSubprocess("encoder", redis.url) as worker,
    ):
        api.submit("warm-up", texts[0], prompt, wait=0)
        api.wait_until_drained(300)
        for index, text in enumerate(texts):
            start_time = time.perf_counter()
            outcome = api.submit(str(index), text, prompt).json()
            latencies.append(time.perf_counter() - start_time)
            scores.append((outcome["machine_score"], outcome["unrounded_score"]))
        peak_megabytes = max(map(read_peak_megabytes, list_process_tree(worker.process.pid)))
    return scores, {
        "live: median seconds": np.median(latencies),
        "worker: peak GB": peak_megabytes / 1000,
    }
