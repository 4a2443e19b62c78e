"""Other libraries' exact search, each set up at its best. A peer is `build(X) -> query(Q, k)`."""

import logging

import faiss
import numpy as np
import pandas as pd
import sklearn.neighbors
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree

import nearkin

logging.getLogger("sklearnex").setLevel(logging.ERROR)


def estimator(kind, **settings):
    return lambda X: kind(n_jobs=-1, **settings).fit(X).kneighbors


def our_model(metric, X):
    if metric != "gower":
        return nearkin.NearestNeighbors(metric=metric.split()[-1])
    columns = np.where(np.nanmin(X, axis=0) < 0, "mismatch", "absolute").tolist()
    return nearkin.NearestNeighbors(metric=metric, metric_params={"columns": columns})


def ours(metric):
    return lambda X: our_model(metric, X).fit(X).kneighbors


def faiss_flat(metric, blas):
    """FAISS takes one path for large batches and another for small ones; either may be faster."""

    def prepared(rows):
        rows = np.array(rows, np.float32, copy=metric == "cosine" or None)
        if metric == "cosine":
            faiss.normalize_L2(rows)
        return rows

    def build(X):
        kinds = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}
        index = faiss.IndexFlat(X.shape[1], kinds.get(metric, faiss.METRIC_INNER_PRODUCT))
        index.add(prepared(X))

        def query(Q, k):
            faiss.cvar.distance_compute_blas_threshold = 1 if blas else 2**30
            return index.search(prepared(Q), k)

        return query

    return build


def for_faiss(table):
    """FAISS's Gower takes numbers on [0, 1] and categories as negative codes. It is not timed."""

    def encoded(column):
        if pd.api.types.is_numeric_dtype(column):
            return (column - column.min()) / (column.max() - column.min())
        return pd.Series(-1.0 - pd.factorize(column)[0]).mask(column.isna())

    return np.ascontiguousarray(table.apply(encoded), np.float32)


def faiss_gower(X):
    index = faiss.IndexFlat(X.shape[1], faiss.METRIC_GOWER)
    index.add(X)
    return index.search


def faiss_binary(X):
    index = faiss.IndexBinaryFlat(X.shape[1])
    index.add(np.packbits(X, axis=1))
    return lambda Q, k: index.search(np.packbits(Q, axis=1), k)


def scipy_tree(metric):
    def build(X):
        tree, p = cKDTree(X, balanced_tree=False), 1 if metric == "manhattan" else 2
        return lambda Q, k: tree.query(Q, k, p=p, workers=-1 if len(Q) > 1 else 1)

    return build


def peers_for(metric, width):
    from sklearnex.neighbors import NearestNeighbors as Intel

    plain = sklearn.neighbors.NearestNeighbors
    if metric == "hamming":
        return {"FAISS binary": faiss_binary}
    if metric == "gower":
        return {"FAISS": faiss_gower}
    if metric == "sparse cosine":
        return {"scikit-learn": estimator(plain, metric="cosine")}
    peers = {
        "FAISS": faiss_flat(metric, blas=True),
        "FAISS, no BLAS": faiss_flat(metric, blas=False),
        "intelex": estimator(Intel, metric=metric, algorithm="brute"),
        "scikit-learn": estimator(plain, metric=metric, algorithm="brute"),
    }
    if metric != "cosine" and width <= 64:
        peers["cKDTree"] = scipy_tree(metric)
        peers["scikit-learn tree"] = estimator(plain, metric=metric, algorithm="kd_tree")
    if metric == "euclidean" and width <= 64:
        peers["intelex tree"] = estimator(Intel, algorithm="kd_tree")
        peers["pykdtree"] = lambda X: KDTree(X).query
    return peers
