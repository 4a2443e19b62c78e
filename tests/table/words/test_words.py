"""Free text and worded categories."""

import json
import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from nearkin import InputError
from nearkin.io.source import CELL_CHARACTERS
from nearkin.table import CategoryField, Schema
from nearkin.table.words.terms import count_terms
from nearkin.table.words.vocabulary import Vocabulary

WORDS = ["red", "white", "dry", "sweet", "wine", "grape", "oak", "vanilla", "cherry", "old"]


def sentences(count, seed=0, words=WORDS, space=" ", length=(4, 9)):
    random = np.random.default_rng(seed)
    return [space.join(random.choice(words, random.integers(*length))) for _ in range(count)]


def plain_terms(text):
    words = re.findall("[a-z]+", text.lower())
    padded = f" {' '.join(words)} "
    runs = [padded[at : at + n] for n in (3, 4) for at in range(len(padded) - n + 1)]
    return Counter([*((word,) for word in words), *pairwise(words), *runs])


@pytest.mark.parametrize("seed", range(3))
def test_terms_and_components_follow_plain_tf_idf(seed):
    texts = sorted(set(sentences(45, seed)))
    terms = [plain_terms(text) for text in texts]
    rows = {t: n for t, n in Counter(t for cell in terms for t in cell).items() if n >= 2}
    idf = 1 + np.log((1 + len(texts)) / (1 + np.array(list(rows.values()))))
    plain = np.sqrt([[cell[term] for term in rows] for cell in terms]) * idf
    plain /= np.linalg.norm(plain, axis=1, keepdims=True)

    vocabulary = Vocabulary.learn(Counter(texts))
    parts, weights = vocabulary.encode(texts)
    assert len(vocabulary) == len(rows)
    np.testing.assert_allclose((weights @ weights.T).toarray(), plain @ plain.T, atol=2e-3)
    best = np.linalg.svd(plain - plain.mean(axis=0), compute_uv=False)[: parts.shape[1]]
    np.testing.assert_allclose(parts.var(axis=0).sum() * len(texts), (best**2).sum(), rtol=0.02)


def test_the_hashes_that_saved_models_hold_do_not_change():
    found = count_terms(["é b"], lambda letters: [letters.words, letters.pairs, letters.runs(4)])
    assert found.hashes.tolist() == [391342969, 756225182, 757247957, 1091925627, 1810788164]


def test_a_cell_has_the_same_bits_alone_and_a_field_the_same_in_any_order():
    frame = pd.DataFrame({"note": [*sentences(200), "", None, "n/a", "🙂 🍷", "ζζζ", "?!"]})
    schema = Schema.infer(frame)
    matrix = schema.encode(frame)
    assert Schema.infer(frame.sample(frac=1, random_state=0)) == schema
    for row in [0, 7, *range(199, len(frame))]:
        np.testing.assert_array_equal(schema.encode(frame.iloc[[row]])[0], matrix[row])
    assert np.isnan(matrix[:, 0]).nonzero()[0].tolist() == [200, 201, 202]
    assert not schema.encode_with_terms(frame)[200:].terms[0].nnz


def test_a_field_is_the_same_on_any_number_of_threads():
    texts = {f"{n * 7919 % 5003} {n % 211} {n * n % 977}": 1 for n in range(3000)}
    with threadpool_limits(1):
        alone = Vocabulary.learn(texts)
    with threadpool_limits(4):
        assert Vocabulary.learn(texts) == alone


@pytest.mark.parametrize(
    ("words", "space"),
    [
        (["красное", "белое", "сухое", "вино", "виноград", "дуб", "вишня", "старое"], " "),
        (["लाल", "सफ़ेद", "सूखी", "शराब", "अंगूर", "पुरानी", "मीठी", "हल्की"], " "),
        (["红色", "白色", "葡萄", "橡木", "樱桃", "陈年", "清淡", "甘甜"], ""),
        (["สีแดง", "สีขาว", "องุ่น", "ไม้โอ๊ก", "หวาน", "เก่า", "เบา", "หนัก"], ""),
        (list("🍷🍇🍒🌳😀😡👍👎"), " "),
    ],
)
def test_any_script_is_free_text_and_shared_words_bring_cells_near(words, space):
    (field,) = Schema.infer([[text] for text in sentences(80, 0, words, space)]).used
    assert field.kind == "free text"
    texts = [space.join(words[:3]), space.join(words[2::-1]), space.join(words[4:7])]
    query, alike, unlike = field.vocabulary.encode(texts)[1].toarray()
    assert query @ alike > query @ unlike + 0.1
    assert field.vocabulary.telling_words(texts[0], texts[1])


@pytest.mark.parametrize(
    "form", ["ann.lee{}@mail.example.org", "9f1c{0:04x}-77aa-4b1e-{0:012x}", "Ann Lee{}", "K-{}"]
)
def test_keys_addresses_and_names_stay_identifiers(form):
    frame = pd.DataFrame({"a": [form.format(n) for n in range(50)], "b": np.arange(50) / 7})
    assert Schema.infer(frame).fields[0].kind == "identifier"


def test_a_cell_at_the_length_limit_keeps_its_heaviest_terms():
    texts = [*sentences(99), " ".join(sentences(40_000))[:CELL_CHARACTERS]]
    schema = Schema.infer([[text] for text in texts])
    kept = schema.encode_with_terms([texts[-1:]]).terms[0]
    vocabulary = schema.used[0].vocabulary
    every = vocabulary.transform(texts[-1:])
    assert kept.nnz == vocabulary.most_terms < every.nnz
    heaviest = np.sort(every.data)[-kept.nnz :]
    np.testing.assert_allclose(np.sort(kept.data), heaviest / np.linalg.norm(heaviest), rtol=1e-6)


def test_the_telling_words_are_the_rare_shared_ones_as_typed():
    vocabulary = Vocabulary.learn(Counter([f"the {t}" for t in sentences(60)] + ["the Rioja"] * 2))
    assert vocabulary.telling_words("The RIOJA, dry", "the old rioja") == ["RIOJA", "The"]


def titles():
    jobs = ["Police Officer", "Bus Driver", "School Nurse", "Tax Clerk", "Fire Chief"]
    levels = [f"{job} {grade}" for job in jobs for grade in ["I", "II", "III", "IV"]]
    return pd.DataFrame({"id": range(60), "job": levels * 3})


def test_a_worded_category_has_its_code_and_its_spelling():
    schema = Schema.infer(titles())
    (field,) = schema.used
    assert (field.kind, field.roles[0], field.roles[-1]) == ("category", "category", "part")
    jobs = ["Police Officer II", "Police Officer V", "Tax Clerk II", None]
    rows = schema.encode(pd.DataFrame({"job": jobs}))
    assert schema.decode(rows) == {"job": ["Police Officer II", None, "Tax Clerk II", None]}
    assert [field.spell(row) for row in rows[1:]] == ["(unseen)", "Tax Clerk II", ""]
    parts = rows[:, 1:]
    assert np.linalg.norm(parts[0] - parts[1]) < np.linalg.norm(parts[0] - parts[2])
    assert field.without_words() == CategoryField("job", "20 levels", "text", field.levels)


def test_codes_and_a_category_that_was_asked_for_are_not_spelled():
    codes = pd.DataFrame({"id": range(120), "shop": [f"shop {n}a" for n in range(40)] * 3})
    assert Schema.infer(codes).used[0].width == 1
    assert Schema.infer(titles(), {"job": "category"}).used[0].width == 1


def test_text_is_saved_as_json_and_useless_text_leaves_nothing():
    schema = Schema.infer(titles().assign(note=sentences(60)))
    state = json.loads(json.dumps(schema.state()))
    assert Schema.from_state(state) == schema
    (unused,) = Schema((schema.fields[2].without_words(),)).state()["columns"]
    assert set(unused) == {"kind", "name", "reason", "holds"}
    state["columns"][2]["vocabulary"]["idf"] = ""
    with pytest.raises(InputError):
        Schema.from_state(state)


def test_a_row_given_as_a_dict_has_the_same_bits():
    frame = titles().assign(
        note=sentences(60), lat=np.linspace(1, 2, 60), lon=np.linspace(7, 3, 60)
    )
    frame.loc[1, "note"], frame.loc[2, "job"] = " NA ", "Police Chief"
    schema = Schema.infer(frame.drop(index=2))
    alone = [schema.encode(row)[0] for row in frame[:4].to_dict("records")]
    np.testing.assert_array_equal(alone, schema.encode(frame)[:4])
