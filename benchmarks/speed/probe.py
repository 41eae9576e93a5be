"""Trains or times a model with whichever release of corater the interpreter has.

It is run by path, with a request as JSON on standard input. It uses only the documented Python API,
so that it also runs on earlier releases.
"""

import json
import sys
import time

import corater


def train_model(texts: list, scores: list, prompt: str | list, prompts: dict, out: str) -> None:
    """Train on `texts`, `scores`, `prompt` and `prompts`, and save the model in `out`."""
    prompts = {name: corater.Prompt(**fields) for name, fields in prompts.items()}
    corater.train(texts, scores, prompt=prompt, prompts=prompts).save(out)


def measure_lone_essays(model_path: str, warm_up_texts: list, texts: list) -> list[float]:
    """Return the CPU seconds per essay of `texts`, in a batch and then one at a time.

    Each way gets a different half of `texts`, scaled by length, so that neither has seen its
    essays. The model at `model_path` first scores `warm_up_texts`.
    """
    model = corater.load(model_path)
    model.score(warm_up_texts)
    mean_length = sum(map(len, texts)) / len(texts)
    seconds_per_essay = []
    for batches in ([texts[::2]], [[text] for text in texts[1::2]]):
        start_time = time.process_time()
        for batch in batches:
            model.score(batch)
        length = sum(len(text) for batch in batches for text in batch)
        seconds_per_essay.append((time.process_time() - start_time) * mean_length / length)
    return seconds_per_essay


if __name__ == "__main__":
    function = {"train_model": train_model, "measure_lone_essays": measure_lone_essays}[sys.argv[1]]
    print(json.dumps(function(**json.load(sys.stdin))))
