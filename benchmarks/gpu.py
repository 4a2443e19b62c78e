"""Exact search on a GPU against FlashLib, PyKeOps, PyTorch, FAISS and cuVS, where installed.

python benchmarks/gpu.py [search] [scan] [narrow] [--only TEXT] [--peers NAME,NAME]

Every entrant starts from the same float32 arrays in main memory, and ends with row numbers there.
"""

import argparse
from functools import partial
from importlib.util import find_spec
from statistics import geometric_mean

import numpy as np
import torch
from triton.testing import do_bench

import nearkin
from nearkin.search import fit_metric
from nearkin.search.geometry import geometry_of
from nearkin.search.gpu.card import card_for
from nearkin.search.gpu.engine import GpuScan

import harness

CHECKED = 1000  # queries whose answers are compared with float64


def normal(width, queries=100_000):
    generator = torch.Generator("cuda").manual_seed(0)
    table = (
        torch.randn(1_000_000 + queries, width, generator=generator, device="cuda").cpu().numpy()
    )
    return table[:1_000_000], table[1_000_000:] if queries else None


def mnist():
    digits = np.load(harness.DATA / "mnist.npz")["X"].astype(np.float32)
    return digits[:60_000], digits[60_000:]


# name: (metric, k, data). Without queries, each row looks for its nearest others.
WORKLOADS = {
    "32 columns": ("euclidean", 10, partial(normal, 32)),
    "128 columns": ("euclidean", 10, partial(normal, 128)),
    "384 columns": ("euclidean", 10, partial(normal, 384)),
    "MNIST": ("euclidean", 10, mnist),
    "all against all, 128 columns": ("euclidean", 10, partial(normal, 128, 0)),
    "k = 100, 128 columns": ("euclidean", 100, partial(normal, 128)),
    "Manhattan, 32 columns": ("manhattan", 10, partial(normal, 32)),
}


def ours(X, Q, k, metric, device="cuda"):
    model = nearkin.NearestNeighbors(n_neighbors=k, metric=metric, device=device)
    return model.fit(X).kneighbors(Q)[1]


def on_card(search):
    """A peer's search of tensors, as a search of arrays."""

    def run(X, Q, k, metric):
        rows = torch.from_numpy(X).cuda()
        queries = rows if Q is None else torch.from_numpy(Q).cuda()
        return torch.as_tensor(search(rows, queries, k + (Q is None), metric)).cpu().numpy()

    return run


def flashlib(dtype, rows, queries, k, metric):
    from flashlib import flash_knn

    return flash_knn(queries.to(dtype), rows.to(dtype), k)[1]


def keops(rows, queries, k, metric):
    from pykeops.torch import LazyTensor

    apart = LazyTensor(queries[:, None]) - LazyTensor(rows[None])
    return (apart.abs() if metric == "manhattan" else apart**2).sum(-1).argKmin(k, dim=1)


def product_and_topk(rows, queries, k, metric):
    torch.set_float32_matmul_precision("high")  # TF32, on the tensor cores
    halves = rows.square().sum(1) / 2
    blocks = (torch.addmm(halves, block, rows.T, alpha=-1) for block in queries.split(4096))
    return torch.cat([block.topk(k, largest=False).indices for block in blocks])


def cuvs(rows, queries, k, metric):
    from cuvs.neighbors import brute_force

    index = brute_force.build(rows, metric={"manhattan": "l1"}.get(metric, "sqeuclidean"))
    return brute_force.search(index, queries, k)[1].copy_to_host()


def faiss_flat(X, Q, k, metric):
    import faiss

    kind = faiss.METRIC_L1 if metric == "manhattan" else faiss.METRIC_L2
    index = faiss.GpuIndexFlat(faiss.StandardGpuResources(), X.shape[1], kind)
    index.add(X)
    return index.search(X if Q is None else Q, k + (Q is None))[1]


def installed_peers():
    """name: (search, whether it takes Manhattan)"""
    peers = {"PyTorch": (on_card(product_and_topk), False)}
    if find_spec("flashlib"):
        peers["FlashLib"] = on_card(partial(flashlib, torch.float32)), False
        peers["FlashLib float16"] = on_card(partial(flashlib, torch.float16)), False
    if find_spec("pykeops"):
        peers["PyKeOps"] = on_card(keops), True
    if find_spec("cuvs"):
        peers["cuVS"] = on_card(cuvs), True
    if find_spec("faiss") and hasattr(__import__("faiss"), "GpuIndexFlat"):
        peers["FAISS"] = faiss_flat, True
    return peers


def judge(X, Q, k, metric):
    """A function of an answer: the share of queries for which it lacks one of the k nearest."""
    rows = torch.from_numpy(X).cuda().double()
    queries = rows[:CHECKED] if Q is None else torch.from_numpy(Q[:CHECKED]).cuda().double()
    if metric == "manhattan":
        distances = torch.stack([(rows - query).abs_().sum(1) for query in queries])
    else:
        distances = torch.cdist(queries, rows)
    if Q is None:
        distances.fill_diagonal_(torch.inf)
    near = distances <= distances.topk(k, largest=False).values[:, -1:] * (1 + 1e-9)

    def wrong_share(found):
        hits = near.gather(1, torch.from_numpy(found[:CHECKED]).cuda().long()).sum(1)
        return (hits < k).double().mean().item()

    return wrong_share


def timed(search, X, Q, k, metric):
    """The least time and the answer. A slow entrant runs once, after compiling on fewer rows."""
    answers = []
    search(X[:20_000], None if Q is None else Q[:4096], k, metric)
    seconds = harness.best_time(lambda: answers.append(search(X, Q, k, metric)[:CHECKED]), 4, 5.0)
    torch.cuda.empty_cache()
    return seconds, answers[-1]


def compare(workloads, peers, ratios):
    for name, (metric, k, data) in workloads.items():
        X, Q = data()
        wrong_share, cells, times = judge(X, Q, k, metric), [], []
        for search, takes_manhattan in [(ours, True), *peers.values()]:
            if metric == "manhattan" and not takes_manhattan:
                cells.append("")
                continue
            seconds, found = timed(search, X, Q, k, metric)
            cells.append(f"{seconds * 1e3:,.0f} ms, {wrong_share(found):.1%}")
            times.append(seconds)
        ratios += [min(times[1:]) / times[0]] if times[1:] else []
        model = nearkin.NearestNeighbors(n_neighbors=k, metric=metric, device="cuda").fit(X)
        again = harness.best_time(partial(model.kneighbors, Q), 3)
        yield name, f"{again * 1e3:,.0f} ms", *cells, f"{ratios[-1]:.1f}" if times[1:] else ""


def scan_rates():
    """The first pass's rate, beside that of a large float16 product."""
    square = torch.randn(8192, 8192, dtype=torch.float16, device="cuda")
    peak = 2 * 8192**3 / do_bench(lambda: square @ square, rep=300, return_mode="median") / 1e9
    for width in (32, 128, 256, 384, 768):
        X, Q = normal(width, 4096)
        (part,) = GpuScan(geometry_of(fit_metric("euclidean", X)), X, card_for("cuda")).parts
        form = part.form
        with part.on_card(None) as rows, form.card.turn():
            queries = form.queries(torch.from_numpy(form.filter.coordinates(Q, 1)))
            taken = do_bench(partial(rows.least, queries, len(Q)), rep=300, return_mode="median")
        rate = 2 * len(X) * len(Q) * width / taken / 1e9
        yield width, f"{rate:.0f}", f"{peak:.0f}", f"{rate / peak:.0%}"


def narrow():
    for width in (2, 3, 4, 5, 6, 8):
        X, Q = normal(width)
        models = (
            nearkin.NearestNeighbors(n_neighbors=10),
            nearkin.NearestNeighbors(n_neighbors=10, algorithm="brute", device="cuda"),
        )
        times = (harness.best_time(lambda m=m, X=X, Q=Q: m.fit(X).kneighbors(Q)) for m in models)
        yield width, *(f"{seconds * 1e3:.0f} ms" for seconds in times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["search", "scan", "narrow"])
    parser.add_argument("--only", default="")
    parser.add_argument("--peers")
    asked = parser.parse_args()
    harness.describe_machine()
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    if "search" in asked.parts:
        peers, ratios = installed_peers(), []
        peers = peers if asked.peers is None else {n: peers[n] for n in asked.peers.split(",") if n}
        workloads = {name: work for name, work in WORKLOADS.items() if asked.only in name}
        print("Each cell has the time to fit and search, and the share of wrong answers.")
        header = ["Workload", "nearkin, fitted", "nearkin", *peers, "Speed-up"]
        harness.print_table(header, compare(workloads, peers, ratios))
        if ratios:
            print(f"Geometric mean: {geometric_mean(ratios):.2f}")
    if "scan" in asked.parts:
        harness.print_table(["Columns", "Scan, TFLOP/s", "Product, TFLOP/s", "Share"], scan_rates())
    if "narrow" in asked.parts:
        harness.print_table(["Columns", "CPU", "GPU"], narrow())


if __name__ == "__main__":
    main()
