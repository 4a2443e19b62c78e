"""Record linkage with default settings, on tables whose true pairs are known.

    python benchmarks/linkage.py [PART ...] [--rows N]

The parts are `link` (two tables), `duplicates` (one, beside Splink), `first` (the nearest row,
beside TF-IDF), `distinct` (public tables with no known duplicates) and `scale`; all by default.
"""

import argparse
import logging
import resource
import time
import warnings

import numpy as np
import pandas as pd
from distance import public_tables
from matching import damaged, people
from sklearn.feature_extraction.text import TfidfVectorizer

from nearkin import AutoNeighbors, InputError, NearkinWarning

from harness import DATA, describe_machine, print_table

TWO_TABLES = ["abt_buy", "walmart_amazon", "dblp_acm", "fodors_zagats"]
ONE_TABLE = ["chicago_childcare", "cora", "febrl3", "fake_1000"]


def two_tables(name):
    """Both tables without their ids, and the true pairs as positions."""
    left, right, true = (
        pd.read_parquet(DATA / "linkage" / name / f"{part}.parquet")
        for part in ("left", "right", "matches")
    )
    queries = pd.Index(left.pop("id")).get_indexer(true["left_id"])
    rows = pd.Index(right.pop("id")).get_indexer(true["right_id"])
    return left, right, set(zip(queries.tolist(), rows.tolist(), strict=True))


def linked(name):
    left, right, true = two_tables(name)
    start = time.perf_counter()
    links = AutoNeighbors().fit(right).link(left)
    seconds = time.perf_counter() - start
    right_ones = np.array([pair in true for pair in zip(links.queries, links.rows, strict=True)])
    f1 = 2 * right_ones.sum() / (len(links) + len(true))
    return (
        name,
        f"{f1:.3f}",
        f"{right_ones[links.probabilities >= 0.9].mean():.1%}",
        f"{seconds:.1f}",
    )


def first(name):
    """How often the nearest row is a true partner, for each table looked up in the other."""
    left, right, true = two_tables(name)
    shared, line = [column for column in left if column in right], [name]
    for queries, rows, partners in (left, right, true), (right, left, {(b, a) for a, b in true}):
        asked = sorted({query for query, _ in partners})
        queries, rows = queries.loc[asked, shared], rows[shared]
        terms = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
        stored = terms.fit_transform(joined(rows))
        theirs = (terms.transform(joined(queries)) @ stored.T).toarray().argmax(axis=1)
        ours = AutoNeighbors().fit(rows).kneighbors(queries, 1, return_distance=False)[:, 0]
        for found in ours, theirs:
            line.append(f"{np.mean([p in partners for p in zip(asked, found, strict=True)]):.1%}")
    return line


def joined(frame):
    return [" ".join(str(cell) for cell in row if not pd.isna(cell)) for row in frame.to_numpy()]


def labels_of(groups, count):
    labels = np.arange(count)
    for group in groups:
        labels[group] = group[0]
    return labels


def pairs(*labels):
    """How many pairs of rows have all these labels in common."""
    sizes = pd.DataFrame(dict(enumerate(labels))).value_counts()
    return (sizes * (sizes - 1)).sum() // 2


def pair_f1(labels, things):
    return 2 * pairs(labels, things) / (pairs(labels) + pairs(things))


def deduplicated(name):
    table = pd.read_parquet(DATA / "linkage" / name / "left.parquet").drop(columns="id")
    things = table.pop("entity").to_numpy()
    start = time.perf_counter()
    model = AutoNeighbors().fit(table)
    f1 = pair_f1(labels_of(model.duplicates().groups, len(table)), things)
    seconds = time.perf_counter() - start
    sure = labels_of(model.duplicates(min_probability=0.9).groups, len(table))
    single = table[~pd.Series(things).duplicated()]
    wrongly = sum(map(len, AutoNeighbors().fit(single).duplicates().groups)) / len(single)
    true, peer = pairs(sure, things) / pairs(sure), splink_f1(name, table, things)
    return name, f"{f1:.3f}", peer, f"{true:.1%}", f"{wrongly:.1%}", f"{seconds:.1f}"


def splink_f1(name, table, things):
    """Splink as its tutorial and its Febrl example set it up, at the best of four thresholds."""
    import splink.comparison_library as compare
    from splink import DuckDBAPI, Linker, SettingsCreator, block_on

    logging.getLogger("splink").setLevel(logging.ERROR)

    def exact(column):
        return compare.ExactMatch(column).configure(term_frequency_adjustments=True)

    if name == "fake_1000":
        comparisons = [compare.NameComparison("first_name"), compare.NameComparison("surname")]
        comparisons += [compare.LevenshteinAtThresholds("dob", 1), exact("city")]
        comparisons += [compare.EmailComparison("email")]
        blocking = [block_on("first_name", "city"), block_on("surname")]
        sure = [block_on("email")]
        sure += [
            f"l.{n} = r.{n} and levenshtein(l.dob, r.dob) <= 1" for n in ("first_name", "surname")
        ]
        sure += ["l.first_name = r.first_name and levenshtein(l.surname, r.surname) <= 2"]
        recall, training = 0.7, [block_on("first_name", "surname"), block_on("dob")]
    elif name == "febrl3":
        born = compare.DateOfBirthComparison(
            "date_of_birth", input_is_string=True, datetime_format="%Y%m%d"
        )
        comparisons = [
            compare.NameComparison("given_name"),
            compare.NameComparison("surname"),
            born,
        ]
        comparisons += [compare.DamerauLevenshteinAtThresholds("soc_sec_id", [2])]
        comparisons += [exact("street_number"), exact("postcode")]
        keys = "soc_sec_id", "given_name", "surname", "date_of_birth", "postcode"
        blocking = [block_on(key) for key in keys]
        sure = [block_on("soc_sec_id"), block_on("given_name", "surname", "date_of_birth")]
        recall, training = 0.9, [block_on("date_of_birth"), block_on("postcode")]
    else:
        return ""
    settings = SettingsCreator(
        "dedupe_only", comparisons=comparisons, blocking_rules_to_generate_predictions=blocking
    )
    frame = table.astype(object).where(table.notna(), None).reset_index(names="unique_id")
    linker = Linker(DuckDBAPI().register(frame), settings, log_level=None)
    linker.training.estimate_probability_two_random_records_match(sure, recall)
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6, seed=0)
    for rule in training:
        linker.training.estimate_parameters_using_expectation_maximisation(rule)
    predicted, scores = linker.inference.predict(), []
    for least in 0.2, 0.5, 0.9, 0.95:
        found = linker.clustering.cluster_pairwise_predictions_at_threshold(predicted, least)
        clusters = found.as_pandas_dataframe().sort_values("unique_id")["cluster_id"]
        scores.append(pair_f1(clusters.to_numpy(), things))
    return f"{max(scores):.3f}"


def distinct():
    """Tables of measurements, where a group is most likely a mistake."""
    shares = {}
    for name, table in public_tables(4, 2):
        table = table.head(2000).drop_duplicates()
        try:
            groups = AutoNeighbors().fit(table).duplicates().to_frame()
        except InputError:
            continue
        shares[name] = (groups["probability"] < 1).sum() / len(table)
    shares = pd.Series(shares).sort_values(ascending=False)
    print(f"\nOf {len(shares)} tables, {(shares > 0.02).sum()} have over 2% of their rows grouped:")
    print(shares[shares > 0.02].map("{:.0%}".format).to_string())


def scaled(count):
    """One person in ten has a second record, with a typo in every cell."""
    random, different = np.random.default_rng(0), round(count / 1.1)
    records = people(different, random)
    things = np.append(np.arange(different), random.choice(different, count - different, False))
    table = pd.concat([records, damaged(records.iloc[things[different:]], random)])
    start = time.perf_counter()
    groups = AutoNeighbors().fit(table).duplicates().groups
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    f1 = pair_f1(labels_of(groups, count), things)
    return f"{count:,}", f"{f1:.3f}", f"{seconds:.1f}", f"{peak / 2**20:.2f}"


if __name__ == "__main__":
    every = ["scale", "link", "duplicates", "first", "distinct"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--rows", type=int, default=1_000_000)
    asked = parser.parse_args()
    parts = asked.parts or every
    warnings.simplefilter("ignore", NearkinWarning)
    describe_machine()
    scaled(2000)  # compiling is not linking
    if "scale" in parts:
        header = ["People", "F1", "Seconds", "Peak GB"]
        print_table(header, map(scaled, [asked.rows // 10, asked.rows]))
    if "link" in parts:
        print_table(["Tables", "F1", "True, from 0.9", "Seconds"], map(linked, TWO_TABLES))
    if "duplicates" in parts:
        header = ["Table", "F1", "Splink", "True, from 0.9", "Grouped, of one each", "Seconds"]
        print_table(header, map(deduplicated, ONE_TABLE))
    if "first" in parts:
        header = ["Tables", "Left in right", "TF-IDF", "Right in left", "TF-IDF"]
        print_table(header, map(first, TWO_TABLES))
    if "distinct" in parts:
        distinct()
