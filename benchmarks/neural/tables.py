"""The task that a pool process runs for one split.

It cannot be in `__main__`, because pool processes do not import a package's `__main__` module.
"""

from argparse import Namespace
from contextlib import nullcontext
from dataclasses import replace

from benchmarks import datasets
from benchmarks.accuracy import MetricValues
from benchmarks.datasets import Split
from benchmarks.neural.accuracy import measure_agreement, train_models
from benchmarks.neural.cache import CacheSavings, use_encoding_cache
from benchmarks.neural.precision import measure_precision
from benchmarks.neural.tricks import measure_gaming, measure_invariance
lazy from benchmarks.neural.speed import measure_speed  # It imports Redis and the tests' libraries.

TABLES = ("agreement", "gaming", "invariance", "precision", "speed")


def measure_split(
    split: Split, off_topic_texts: list[str], options: Namespace
) -> dict[str, MetricValues]:
    """Return the metrics on `split` of each table and method in `options`, by table title.

    The gaming tricks pad essays with `off_topic_texts`.
    """
    split = replace(split, train=split.train[: options.train])
    traits = datasets.ELLIPSE_TRAITS if split.name == "ELLIPSE" else ()
    texts = [essay.text for essay in split.test[: options.essays] if essay.text.strip()]
    results, neural_models = {}, {}
    # A GPU encodes faster than the cache can be read.
    is_cached = options.device == "cpu"
    with use_encoding_cache(options.cache) if is_cached else nullcontext(CacheSavings()) as savings:
        for method, model, cpu_seconds in train_models(split, options.methods, savings, traits):
            if "agreement" in options.tables:
                training_time = {"training, CPU minutes": cpu_seconds / 60}
                results[f"agreement: {method}"] = measure_agreement(model, split) | training_time
            if "gaming" in options.tables:
                gains = measure_gaming(model, split, off_topic_texts, options.essays)
                results[f"gaming: {method}"] = gains
            if "invariance" in options.tables:
                results[f"invariance: {method}"] = measure_invariance(model, texts)
            if method != "ensemble":
                neural_models[method] = model
    for method, model in neural_models.items():
        if "precision" in options.tables:
            results[f"precision: {method}"] = measure_precision(model, texts, options.device)
        if "speed" in options.tables:
            results[f"speed: {method}"] = measure_speed(model, texts)
    return results
