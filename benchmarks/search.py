"""Exact search against the fastest of FAISS, intelex, scikit-learn, cKDTree and pykdtree.

python benchmarks/search.py [main] [others] [tables] [single] [awkward] [memory]
                            [gower] [limit] [--only TEXT] [--plot FILE.png]
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from itertools import starmap

import harness

harness.free_the_peers()

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
from scipy import sparse  # noqa: E402
from sklearn.decomposition import PCA  # noqa: E402
from sklearn.feature_extraction.text import TfidfVectorizer  # noqa: E402

import nearkin  # noqa: E402
from nearkin.core.threads import thread_count  # noqa: E402
from nearkin.kernels.codegen.formats import SLOT  # noqa: E402
from nearkin.kernels.search.pairs import sift_later_rows  # noqa: E402
from nearkin.search import Index, fit_metric  # noqa: E402
from nearkin.search.engines.batches import nothing_found  # noqa: E402
from nearkin.search.engines.scan import Scan  # noqa: E402
from nearkin.search.filters.integers import ByteFilter  # noqa: E402
from nearkin.search.geometry import geometry_of  # noqa: E402

from embeddings import sentence_embeddings  # noqa: E402
from peers import for_faiss, our_model, ours, peers_for  # noqa: E402

SUITE = harness.DATA / "suite"


def normal(rows, queries, width, dtype=np.float32):
    table = np.random.default_rng(0).standard_normal((rows + queries, width), dtype)
    return table[:rows], table[rows:]


def mnist():
    digits = np.load(harness.DATA / "mnist.npz")["X"].astype(np.float32)
    return digits[:60_000], digits[60_000:]


def components(width):
    """MNIST's first principal components: real rows that fill all of their few dimensions."""
    X, Q = mnist()
    pca = PCA(width, random_state=0).fit(X[:10_000])
    return pca.transform(X), pca.transform(Q)


def standardised(name):
    """A real table's complete rows of numbers, with a fifth of them as the queries."""
    frame = pd.read_parquet(SUITE / f"{name}.parquet").drop(columns="target")
    table = frame.select_dtypes("number").dropna().sample(frac=1, random_state=0).to_numpy(float)
    table = table[:, table.std(0) > 0]
    table = np.ascontiguousarray((table - table.mean(0)) / table.std(0), np.float32)
    return table[len(table) // 5 :], table[: len(table) // 5]


def mixed(name, queries):
    """A real table with its categories and gaps, as FAISS takes it."""
    frame = pd.read_parquet(SUITE / f"{name}.parquet").drop(columns="target")
    table = for_faiss(frame.sample(frac=1, random_state=0))
    return table[queries:], table[:queries]


def sentences(rows, queries):
    table = sentence_embeddings(rows + queries)
    return table[:rows], table[rows:]


def drawn(shape, rows, queries, width):
    table = shape(np.random.default_rng(0), (rows + queries, width)).astype(np.float32)
    return table[:rows], table[rows:]


def heavy_tailed(rng, size):
    return rng.standard_t(2, size)


def digits(rng, size):
    return rng.integers(10, size=size)


def clustered(rows, queries, width):
    X, Q = normal(rows, queries, width)
    rng = np.random.default_rng(1)
    centres = 3 * rng.standard_normal((200, width), np.float32)
    return X + centres[rng.integers(200, size=rows)], Q + centres[rng.integers(200, size=queries)]


def binary(rows, queries, width):
    return tuple(table > 0 for table in normal(rows, queries, width))


def documents(rows, queries, words=50_000, length=60):
    used = np.random.default_rng(0).zipf(1.2, (rows + queries) * length) % words
    owners = np.repeat(np.arange(rows + queries), length)
    table = sparse.csr_matrix((np.ones(len(used)), (owners, used)), (rows + queries, words))
    return table[:rows], table[rows:]


def records(rows, queries):
    """Made-up names and addresses, as TF-IDF of 3-grams. Each query is a row with two typos."""
    rng, letters = np.random.default_rng(0), list("eaionrtlsudcmhgbpkwyvfzjx")
    syllables = ["".join(draw(rng, letters, size, 1.0)) for size in rng.integers(2, 4, 600)]

    def words(count):
        known = ["".join(draw(rng, syllables, size, 0.7)) for size in rng.integers(2, 4, count)]
        return draw(rng, known, rows, 0.8)

    ways = draw(rng, ["street", "road", "avenue", "lane", "drive", "court"], rows, 1.0)
    parts = words(2000), words(20_000), rng.integers(1, 999, rows), words(5000), ways, words(500)
    known = [" ".join(map(str, cells)) for cells in zip(*parts, strict=True)]
    typed = [list(known[row]) for row in rng.integers(rows, size=queries)]
    for text in typed:
        for place in rng.integers(len(text), size=2):
            text[place] = letters[rng.integers(len(letters))]
    tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3))
    return tfidf.fit_transform(known), tfidf.transform(map("".join, typed))


def draw(rng, values, count, power):
    """Values drawn by Zipf's law."""
    odds = np.arange(1, len(values) + 1.0) ** -power
    return rng.choice(values, count, p=odds / odds.sum())


# name: (metric, k, data)
MAIN = {
    "normal, 3 columns, float64": ("euclidean", 10, lambda: normal(1_000_000, 100_000, 3, float)),
    "normal, 8 columns": ("euclidean", 10, lambda: normal(300_000, 20_000, 8)),
    "normal, 16 columns": ("euclidean", 10, lambda: normal(100_000, 10_000, 16)),
    "normal, 128 columns": ("euclidean", 10, lambda: normal(100_000, 2_000, 128)),
    "MNIST, 784 columns": ("euclidean", 10, mnist),
    "letter, standardised": ("euclidean", 10, lambda: standardised("letter")),
    "Manhattan, 32 columns": ("manhattan", 10, lambda: normal(100_000, 2_000, 32)),
    "cosine, 128 columns": ("cosine", 10, lambda: normal(100_000, 2_000, 128)),
    "sentence embeddings, cosine": ("cosine", 10, lambda: sentences(25_000, 2_000)),
    "adult, Gower": ("gower", 10, lambda: mixed("adult", 1_000)),
}
OTHERS = {
    "normal, 3 columns, k = 1": ("euclidean", 1, lambda: normal(1_000_000, 100_000, 3, float)),
    "normal, 3 columns, k = 100": ("euclidean", 100, lambda: normal(1_000_000, 20_000, 3, float)),
    "normal, 16 columns, k = 1": ("euclidean", 1, lambda: normal(100_000, 10_000, 16)),
    "normal, 16 columns, k = 100": ("euclidean", 100, lambda: normal(100_000, 10_000, 16)),
    "normal, 128 columns, k = 100": ("euclidean", 100, lambda: normal(100_000, 2_000, 128)),
    "normal, 2 columns": ("euclidean", 10, lambda: normal(100_000, 100_000, 2, float)),
    "normal, 48 columns": ("euclidean", 10, lambda: normal(20_000, 5_000, 48)),
    "normal, 768 columns": ("euclidean", 10, lambda: normal(30_000, 2_000, 768)),
    "normal, 1,536 columns": ("euclidean", 10, lambda: normal(10_000, 1_000, 1536)),
    "MNIST, 12 components": ("euclidean", 10, lambda: components(12)),
    "200 clusters, 64 columns": ("euclidean", 10, lambda: clustered(200_000, 5_000, 64)),
    "heavy tails, 64 columns": ("euclidean", 10, lambda: drawn(heavy_tailed, 50_000, 3_000, 64)),
    "digits, 3 columns": ("euclidean", 10, lambda: drawn(digits, 100_000, 20_000, 3)),
    "few queries, 3 columns": ("euclidean", 10, lambda: normal(1_000_000, 1_000, 3)),
    "few queries, 32 columns": ("euclidean", 10, lambda: normal(100_000, 100, 32)),
    "few queries, 256 columns": ("euclidean", 10, lambda: normal(200_000, 100, 256)),
    "Hamming, 256 bits": ("hamming", 10, lambda: binary(100_000, 5_000, 256)),
    "sparse cosine": ("sparse cosine", 10, lambda: documents(50_000, 1_000)),
    "names and addresses, k = 1": ("sparse cosine", 1, lambda: records(100_000, 1_000)),
    "names and addresses": ("sparse cosine", 10, lambda: records(100_000, 1_000)),
}
TABLES = {
    path.stem: ("euclidean", 10, partial(standardised, path.stem))
    for path in sorted(SUITE.glob("*.parquet"))
    if path.stem != "letter"
}


def contenders(peers, X, Q, k):
    """The peers that could win, judged on as many of the queries as take a while."""
    guesses, total = {}, Q.shape[0]
    for name, build in peers.items():
        build(X[:2000])(Q[:100], k)
        start = time.perf_counter()
        query = build(X)
        built, count, asked = time.perf_counter() - start, 25, 0
        while asked < 0.2 and count < total:
            count = min(4 * count, total)
            asked = harness.best_time(partial(query, Q[:count], k), repeats=2, budget=0.3)
        guesses[name] = built + asked * total / count
    return {name: peers[name] for name in peers if guesses[name] < 2.5 * min(guesses.values())}


def race(entrants, X, Q, k):
    """Each one's best time over rounds that take turns, so that drift hits all alike."""
    best = dict.fromkeys(entrants, np.inf)
    for _ in range(3):
        fastest_peer = min(taken for name, taken in best.items() if name != "nearkin")
        for name, build in entrants.items():
            if name == "nearkin" or best[name] <= 1.3 * fastest_peer:
                time.sleep(0.2)  # the last one's threads spin for a while
                for _ in range(2):  # a first run may wait for the system to hand it fresh memory
                    taken = harness.best_time(lambda build=build: build(X)(Q, k), 25, budget=0.25)
                    best[name] = min(best[name], taken)
    return best


def compare(workloads, ratios):
    for name, (metric, k, make) in workloads.items():
        X, Q = make()
        model = our_model(metric, X)
        peers = contenders(peers_for(metric, X.shape[1]), X, Q, k)
        times = race({"nearkin": lambda X, model=model: model.fit(X).kneighbors, **peers}, X, Q, k)
        mine, peer = times.pop("nearkin"), min(times, key=times.get)
        ratios[name] = times[peer] / mine
        sizes = f"{X.shape[0]:,} × {X.shape[1]:,}", f"{Q.shape[0]:,}"
        results = f"{mine * 1e3:,.1f}", peer, f"{times[peer] * 1e3:,.1f}", f"{ratios[name]:.1f}"
        yield name, *sizes, model.engine_, *results


def peak_rate():
    """Products of bytes a second on one core, by the scan's own tile with everything in cache."""
    X, _ = normal(1536, 0, 160)
    scan = Scan(ByteFilter(geometry_of(fit_metric("euclidean", X)), X), 1)
    count, step = 60 * scan.together, scan.filter.step
    walk, words = scan.walk(step, scan.together, 1), scan.filter.pack_queries(X[:count]).words
    walk = walk._replace(block=2)
    slots, lists = np.zeros(count, SLOT), [np.empty((count, 256), t) for t in (np.uint16, np.int32)]
    slots["limit"], unused = -1, (np.zeros(1, np.int64), np.zeros(1, np.uint16))
    taken = harness.best_time(lambda: sift_later_rows(walk, words, 0, slots, *unused, *lists), 2000)
    return count * X.size / taken


def least_for_a_tree(index, Q, k, rate):
    """The seconds on one core to sort the rows into leaves, score the leaves that are opened, and
    fetch each query's neighbours. A float32 product is a quarter as fast as one of bytes."""
    X, engine = index.rows, index._choosers[0].engine
    request = index._request(Q, k, np.inf, k, None)[0]
    request = request.part(engine.visiting_order(Q, None))
    work = engine.collect(request.queries, np.arange(len(Q)), nothing_found(request))[1]
    scored = work if engine.name == "int8 tree" else 4 * work * len(X) / (len(engine.edges) - 1)
    shuffled, found = np.random.default_rng(0).permutation(len(X)), index.nearest(Q, k)[1]
    steps = [partial(X.take, rows, axis=0) for rows in (shuffled, found)]
    steps.append(partial(np.sort, X[:, 0].astype(np.float32)))
    return sum(map(harness.best_time, steps)) + scored * X.shape[1] / rate


def limits(workloads):
    """What a search cannot avoid: a copy of the rows, and a product for each cell of each pair."""
    rate = peak_rate()
    for name, (metric, k, make) in workloads.items():
        if metric in ("euclidean", "cosine"):
            X, Q = make()
            taken = harness.best_time(lambda m=metric, X=X, Q=Q, k=k: ours(m)(X)(Q, k), 30, 2)
            (index := Index(X, fit_metric(metric, X))).nearest(Q, k)
            is_tree = "tree" in index.choice.engine
            least = least_for_a_tree(index, Q, k, rate) if is_tree else X.size * len(Q) / rate
            least = (harness.best_time(X.copy) + least) / thread_count()
            yield name, f"{taken * 1e3:.1f}", f"{least * 1e3:.1f}", f"{least / taken:.0%}"
    print(f"A tile takes {rate * thread_count():.3g} products of bytes a second.")


def all_against_all():
    """In reverse order the queries are not seen to be the rows, so each pair is scored twice."""
    X, _ = normal(100_000, 0, 128)
    once, twice = (
        harness.best_time(lambda Q=Q: ours("euclidean")(X)(Q, 11), 3, 10)
        for Q in (X, X[::-1].copy())
    )
    print(
        f"All against all, 100,000 × 128: {once:.2f} s, which is {once / twice:.2f} of a full scan"
    )


def one_at_a_time():
    def each(query, Q):
        def ask():
            for row in range(len(Q)):
                query(Q[row : row + 1], 10)

        time.sleep(0.2)
        return harness.best_time(ask, 20, budget=0.2) / len(Q) * 1e6

    for name, (metric, _, make) in MAIN.items():
        X, Q = make()
        peers = peers_for(metric, X.shape[1])
        peer = min(peers, key=lambda peer: each(peers[peer](X), Q[:20]))
        fitted = ours(metric)(X), peers[peer](X)
        mine, theirs = np.min([[each(query, Q[:50]) for query in fitted] for _ in range(3)], axis=0)
        yield name, f"{mine:.0f}", peer, f"{theirs:.0f}"


def unequal(rows, width, share):
    """Every eighth column is a category, and each weight is a share of the last."""
    X, Q = normal(rows, 2000, width)
    for table in (X, Q):
        table[:, ::8] = table[:, ::8].round()
    kinds = np.where(np.arange(width) % 8, "absolute", "mismatch").tolist()
    return X, Q, 128, {"columns": kinds, "weights": share ** np.arange(width), "ranges": 1}


def gower():
    """On one thread, with no peer: compare versions of nearkin."""
    adult = pd.read_parquet(SUITE / "adult.parquet").drop(columns="target")
    shapes = [(16_000, 16, 0.8), (50_000, 40, 0.9), (1_000_000, 20, 0.7)]
    for X, Q, k, params in [(adult[9768:], adult[:9768], 10, None), *starmap(unequal, shapes)]:
        model = nearkin.NearestNeighbors(metric="gower", metric_params=params, n_jobs=1)
        both = harness.best_time(lambda m=model, X=X, Q=Q, k=k: m.fit(X).kneighbors(Q, k))
        batch, one = (harness.best_time(partial(model.kneighbors, q, k)) for q in (Q, Q[:1]))
        times = f"{both * 1e3:.0f}", f"{batch / len(Q) * 1e6:.1f}", f"{one * 1e6:.0f}"
        yield f"{X.shape[0]:,} × {X.shape[1]}", len(Q), k, model.engine_, *times


def awkward():
    for width in (3, 16, 128):
        X, Q = normal(100_000, 5_000, width)
        wild = X.copy()
        wild[500, 0] = 1e12
        plain, *others = (
            harness.best_time(lambda rows=rows, Q=Q: ours("euclidean")(rows)(Q, 10))
            for rows in (X, np.ones_like(X), wild)
        )
        yield width, *(f"{taken / plain:.2f}" for taken in others)


PEAK = """
import sys, numpy as np, nearkin
def status(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if field in line) * 1024
rows, queries, width = map(int, sys.argv[1:])
table = np.random.default_rng(0).standard_normal((rows + queries, width))
nearkin.NearestNeighbors().fit(table[:5000]).kneighbors(table[:2000])
open("/proc/self/clear_refs", "w").write("5")
before = status("VmRSS")
nearkin.NearestNeighbors(n_neighbors=10).fit(table[:rows]).kneighbors(table[rows:])
print((status("VmHWM") - before - queries * 160) / table[:rows].nbytes)
"""


def memory():
    for rows, queries, width in [
        (1_000_000, 100_000, 3),
        (300_000, 20_000, 8),
        (100_000, 2_000, 128),
    ]:
        sizes = [[str(rows * times), str(queries), str(width)] for times in (1, 10)]
        peaks = [subprocess.check_output([sys.executable, "-c", PEAK, *size]) for size in sizes]
        yield width, f"{rows:,}", *(f"{float(peak):.2f}" for peak in peaks)


def plot(ratios, path):
    from matplotlib.figure import Figure

    figure = Figure((7, 3.8), layout="constrained")
    ax = figure.subplots()
    ax.bar_label(ax.barh(list(ratios), list(ratios.values()), color="#0072B2"), fmt=" %.1f×")
    ax.axvline(1, color="black", linewidth=1)
    ax.set(xlabel="times as fast as the fastest other library (fit and query, k = 10)")
    ax.invert_yaxis()
    ax.margins(x=0.1)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["main"])
    parser.add_argument("--plot", help="draw the main table")
    parser.add_argument("--only", default="", help="take the workloads with this in their name")
    asked = parser.parse_args()
    harness.describe_machine()
    header = [
        "Workload",
        "Table",
        "Queries",
        "Engine",
        "nearkin, ms",
        "Fastest peer",
        "Peer, ms",
        "Ratio",
    ]
    for part, workloads in (("main", MAIN), ("others", OTHERS), ("tables", TABLES)):
        if part in asked.parts:
            ratios, chosen = {}, {name: workloads[name] for name in workloads if asked.only in name}
            harness.print_table(header, compare(chosen, ratios))
            # Gower's only peer is so slow that it would flatter the mean.
            ratios = {name: ratios[name] for name in ratios if workloads[name][0] != "gower"}
            if ratios:
                mean = np.exp(np.log(list(ratios.values())).mean())
                print(f"Geometric mean, but for Gower: {mean:.1f}")
            if asked.plot and part == "main":
                plot(ratios, asked.plot)
    if "limit" in asked.parts:
        wide = {name: work for name, work in OTHERS.items() if "768" in name or "1,536" in name}
        harness.print_table(["Workload", "ms", "Limit, ms", "Share"], limits(MAIN | wide))
        all_against_all()
    if "single" in asked.parts:
        harness.print_table(
            ["Workload", "nearkin, µs", "Fastest peer", "Peer, µs"], one_at_a_time()
        )
    if "gower" in asked.parts:
        times = "Fit and query, ms", "A query in a batch, µs", "Alone, µs"
        harness.print_table(["Table", "Queries", "k", "Engine", *times], gower())
    if "awkward" in asked.parts:
        harness.print_table(["Columns", "All rows identical", "One value of 1e12"], awkward())
    if "memory" in asked.parts:
        harness.print_table(
            ["Columns", "Rows", "Peak over data", "At ten times the rows"], memory()
        )


if __name__ == "__main__":
    main()
