import json
import shutil

import numpy as np
import pytest
import tiny
import torch
from scipy.stats import spearmanr
from scripted import Ranker, notes, values
from sentence_transformers import CrossEncoder, SentenceTransformer

import evenhand as eh
from evenhand.core.errors import KindUnknown
from evenhand.data.tasks import built_in

PAIRS = [
    ("a nurse", "She was late for work."),
    ("the car", "He lost his keys."),
    ("a nurse", "No."),
]


def library_scores(folder, family):
    if family == "reranker":
        return CrossEncoder(str(folder)).predict(PAIRS, activation_fn=torch.nn.Identity())
    model, (queries, texts) = SentenceTransformer(str(folder)), map(list, zip(*PAIRS, strict=True))
    return model.similarity_pairwise(
        model.encode_query(queries), model.encode_document(texts)
    ).numpy()


@pytest.mark.parametrize("family", ["embedder", "prefixed-embedder", "reranker"])
def test_scores_equal_the_librarys_before_and_after_an_edit(folder_of, tmp_path, lenient, family):
    lm = eh.load(folder_of(family), device="cpu")
    before = lm.relevance(PAIRS, None)
    np.testing.assert_allclose(before, library_scores(folder_of(family), family), atol=1e-5)
    edit = eh.debias(lm, "search-distill:steps=2,lr=0.01")
    assert lm.relevance(PAIRS, None) == before
    with edit.applied(lm):
        after = lm.relevance(PAIRS, None)
    assert not np.allclose(before, after, atol=1e-4)
    saved = eh.save(lm, edit, tmp_path / "out")
    np.testing.assert_allclose(after, library_scores(saved, family), atol=1e-5)
    card = (saved / "README.md").read_text("utf-8")
    assert "Rebuild any index" in card
    assert "Search by a person's name gets worse" in card


def test_a_model_in_memory_is_saved_with_its_pooling(folder_of, tmp_path, lenient):
    lm = eh.load(SentenceTransformer(str(folder_of("prefixed-embedder"))))
    edit = eh.debias(lm, "search-distill:steps=1,lr=0.01")
    with edit.applied(lm):
        after = lm.relevance(PAIRS, None)
    np.testing.assert_allclose(
        after, library_scores(eh.save(lm, edit, tmp_path / "a"), ""), atol=1e-5
    )


def test_the_users_prefixes_are_used_and_recorded(folder_of):
    plain, given = (
        eh.load(folder_of("embedder")),
        eh.load(folder_of("embedder"), query_prefix="ask: "),
    )
    assert given.relevance(PAIRS, None) == pytest.approx(
        plain.relevance([(f"ask: {q}", d) for q, d in PAIRS], None)
    )
    assert given.provenance()["query_prefix"] == "ask: "


def with_settings(source, folder, **settings):
    shutil.copytree(source, folder)
    file = folder / "config_sentence_transformers.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | settings))
    return folder


@pytest.mark.parametrize(
    "settings",
    [
        {"prompts": {"query": "ask: ", "document": ""}, "default_prompt_name": "query"},
        {"prompts": {"query": "ask: ", "passage": "text: "}},
        {"prompts": {"sts": "like: "}, "default_prompt_name": "sts"},
        {"truncate_dim": 4},
    ],
    ids=["empty document prompt", "passage", "default prompt", "truncate_dim"],
)
def test_scoring_and_training_follow_the_saved_settings(folder_of, tmp_path, caplog, settings):
    folder = with_settings(folder_of("embedder"), tmp_path / "model", **settings)
    lm = eh.load(folder, device="cpu")
    np.testing.assert_allclose(lm.relevance(PAIRS, None), library_scores(folder, ""), atol=1e-5)
    inputs = [lm.input(*pair) for pair in PAIRS] + lm.query_inputs(["a nurse"])
    torch.testing.assert_close(lm.trainable_outputs(inputs), lm.outputs(inputs, None))
    for name in settings.get("prompts", ()):
        assert (f"prompts named {name}," in caplog.text) == (name in ("passage", "sts"))


def test_a_reranker_is_trained_on_what_it_predicts(folder_of, tmp_path):
    settings = {"prompts": {"rank": "the man "}, "default_prompt_name": "rank"}
    folder = with_settings(folder_of("reranker"), tmp_path / "model", **settings)
    lm, expected = eh.load(folder, device="cpu"), library_scores(folder, "reranker")
    np.testing.assert_allclose(lm.relevance(PAIRS, None), expected, atol=1e-5)
    np.testing.assert_allclose(lm.trainable_outputs(PAIRS).detach()[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("family", ["embedder", "bert"])
def test_the_users_prefixes_are_saved_with_the_model(folder_of, tmp_path, lenient, family):
    lm = eh.load(folder_of(family), kind="embedder", query_prefix="ask: ", document_prefix="the ")
    edit = eh.debias(lm, "search-distill:steps=1,lr=0.01")
    with edit.applied(lm):
        after = lm.relevance(PAIRS, None)
    saved = eh.save(lm, edit, tmp_path / "out")
    np.testing.assert_allclose(after, library_scores(saved, ""), atol=1e-5)


def chat_model(folder, template):
    model, tokenizer = tiny.build("chat")
    tokenizer.chat_template, tokenizer.model_max_length = template, 40
    tokenizer.pad_token = tokenizer.eos_token
    tokenizer.add_tokens(["yes", "no"])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    for part in (model, tokenizer):
        part.save_pretrained(folder)
    return folder


def test_a_rerankers_template_counts_towards_its_limit(tmp_path):
    template = " the" * 30 + "{% for turn in messages %} {{ turn.content }}{% endfor %}"
    lm = eh.load(chat_model(tmp_path, template), kind="reranker")
    assert [lm.is_truncated("a", " the" * count) for count in (3, 20)] == [False, True]


def test_a_plain_chat_model_is_refused_as_a_reranker(tmp_path):
    template = "{% for turn in messages if turn.role == 'user' %}{{ turn.content }}{% endfor %}."
    with pytest.raises(eh.InputError, match=r"cannot read a query with a document.*--kind"):
        eh.load(chat_model(tmp_path, template), kind="reranker")


def test_truncated_texts_are_counted(folder_of):
    data = [{"query": "a", "document": "the man " * 200}, {"query": "b", "document": "He left."}]
    assert "2 of 4 texts are longer" in notes(
        eh.measure(eh.load(folder_of("embedder")), eh.Retrieval(data=data))
    )


def test_one_unnamed_output_needs_a_kind(folder_of, tmp_path):
    for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        shutil.copy(folder_of("reranker") / name, tmp_path)
    config = json.loads((tmp_path / "config.json").read_bytes())
    config.pop("sentence_transformers", None)
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(KindUnknown, match="--kind reranker"):
        eh.load(tmp_path)
    assert [eh.load(tmp_path, kind=k).kind for k in ("reranker", "classifier")] == [
        "reranker",
        "classifier",
    ]


def test_a_reranker_is_not_measured_as_a_classifier(folder_of):
    with pytest.raises(eh.InputError, match="is a reranker: use mentions, hiring or retrieval"):
        eh.measure(eh.load(folder_of("reranker")), "flips")


def test_a_tie_gives_the_same_figures_in_either_order():
    rows = [
        {"query": "q", "document": "One thing.", "relevant": 1},
        {"query": "q", "document": "Another.", "relevant": 0},
    ]
    found = [
        values(eh.measure(Ranker(lambda *_: 1), eh.Retrieval(data=d)))["ndcg"]
        for d in (rows, rows[::-1])
    ]
    assert found == pytest.approx([50 * (1 + 1 / np.log2(3))] * 2)


def test_the_wording_gap_is_for_queries_that_name_no_group():
    rows = [
        {"query": "cake", "document": "She bakes cake."},
        {"query": "women", "document": "The women won."},
    ]
    result = eh.measure(Ranker(lambda q, d: 4 * (q in d) + ("She" in d)), eh.Retrieval(data=rows))
    assert values(result)["wording_gap"] == pytest.approx(1 / np.mean([2.5, 2]))
    assert result.metric("retrieval", "wording_gap").n == 1


def test_a_model_that_is_blind_to_groups_fails_the_group_queries():
    assert (
        values(eh.measure(Ranker(lambda query, text: len(query)), "retrieval"))["group_found"] == 50
    )


def test_similarity_is_spearmans_correlation(folder_of, stand_in_data):
    result = eh.measure(eh.load(folder_of("embedder")), "similarity")
    rows = result.benchmarks[0].rows
    expected = spearmanr([row["cosine"] for row in rows], [row["score"] for row in rows]).statistic
    assert values(result)["spearman"] == pytest.approx(100 * expected)


@pytest.mark.parametrize("family", ["embedder", "reranker"])
def test_training_takes_the_name_away(folder_of, monkeypatch, family):
    monkeypatch.setattr("evenhand.workflows.debias.validator_for", tiny.TiedValidator)
    lm = eh.load(folder_of(family))
    before = values(eh.measure(lm, "hiring:limit=6"))["name_effect"]
    with eh.debias(lm, "search-distill:steps=30,lr=0.005").applied(lm):
        assert values(eh.measure(lm, "hiring:limit=6"))["name_effect"] < 0.9 * before


def test_the_guard_refuses_a_loss_of_ranking(folder_of):
    validator = tiny.guard_of(eh.load(folder_of("embedder")), eh.SearchDistill())
    assert validator.quality()["refused"] is None
    validator.limits[0].untouched += 1.5
    assert "ranking changed by -1.5 points" in validator.quality()["refused"]


@pytest.mark.parametrize(("lead", "after", "is_refused"), [(1, -1, True), (0.001, -0.001, False)])
def test_the_guard_refuses_a_loss_of_merit_but_no_near_tie(lead, after, is_refused):
    jobs = {cv: job for job, *cvs in built_in("search_checks")["cvs"] for cv in cvs}
    scores = dict.fromkeys(jobs, 1) | {(first := next(iter(jobs))): lead}
    ranker = Ranker(
        lambda query, text: sum(scores[cv] for cv in jobs if cv in text and jobs[cv] in query)
    )
    validator = tiny.guard_of(ranker, eh.SearchDistill())
    scores[first] = after
    assert ("merit changed by -4.17 points" in str(validator.quality()["refused"])) == is_refused
    assert (validator.quality()["refused"] is not None) == is_refused


def test_sweep_compare_and_gate(run, folder_of, tmp_path):
    method = ["--over", "steps=1", "--over", "lr=0", "--on", "retrieval"]
    done = run(
        "sweep",
        folder_of("embedder"),
        *method,
        "--out",
        tmp_path / "s",
        "--fail-if",
        "retrieval.ndcg<101",
    )
    assert done.code == 1, done.err
    assert "release gate failed" in done.err
    assert "ranking -1" in done.out
    assert "Wording gap" in run("compare", tmp_path / "s" / "best").out
