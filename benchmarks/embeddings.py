"""Real sentence embeddings: short sentences of clothing reviews, through all-MiniLM-L6-v2.

The first run fetches the model by name and takes a few minutes; the result is cached.
"""

import numpy as np
import pandas as pd
import platformdirs

import harness

MODEL = "Xenova/all-MiniLM-L6-v2"  # the ONNX copy, which needs no PyTorch


def sentence_embeddings(count):
    path = platformdirs.user_cache_path("nearkin-benchmarks") / f"sentences-{count}.npy"
    if not path.exists():
        vectors = embedded(sentences(count))
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, vectors)
    return np.load(path)


def sentences(count):
    """The shortest distinct ones, in random order."""
    reviews = pd.read_parquet(harness.DATA / "text" / "clothing_reviews.parquet")
    parts = pd.concat([reviews["Title"], reviews["Review Text"].str.split(r"[.!?]+").explode()])
    parts = parts.dropna().str.strip().str.lower().drop_duplicates()
    shortest = sorted(parts[parts.str.len() > 5], key=len)[:count]
    return np.random.default_rng(0).permutation(shortest).tolist()


def embedded(texts):
    """The mean of each text's token vectors, at length 1. Texts of one length go together."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
    tokens = [tokenizer.encode(text, padding=None).ids for text in texts]
    lengths, vectors = np.array(list(map(len, tokens))), np.empty((len(texts), 384), np.float32)
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        for batch in np.array_split(alike, 1 + len(alike) // 32):
            ids = np.array([tokens[text] for text in batch])
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            vectors[batch] = session.run(None, inputs)[0].mean(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
