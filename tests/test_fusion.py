import pytest
from hypothesis import given
from hypothesis import strategies as st

from twinrank import ranking
from twinrank.analysis import analyser
from twinrank.contract import SearchRequest, parse
from twinrank.errors import InvalidRequest, Misconfigured
from twinrank.features import FEATURES, describe
from twinrank.fusion import fuse
from twinrank.kinds import classify
from twinrank.models import Candidate, Chunk
from twinrank.profiles import load

DAY = 86_400
NOW = 1_800_000_000  # 2027-01-15T08:00:00Z


def hit(id, text="Refunds take five days", score=1.0, title="", **metadata):
    return Candidate(Chunk(id, id, id.partition("#")[0], "r", title, f"docs/{id}", text, metadata), score)


def leg(ids):
    return [hit(each) if isinstance(each, str) else each for each in ids]


def plan(query="refunds", **fields):
    request = parse(SearchRequest, {"query": query, **fields})
    return ranking.resolve(request, request.profile)


def rank(dense, bm25, query="refunds", **fields):
    return ranking.rank(query, leg(dense), leg(bm25), plan(query, **fields), analyser(), NOW)


def ids(ranked):
    return [each.chunk.id for each in ranked]


def profile(**fields):
    return {"name": "p", "model": "toy", **fields}


lists = st.lists(st.sampled_from("ABCDEFGHIJKL"), max_size=15)
ks = st.floats(0.01, 1000)
weights = st.floats(0.01, 100)


@given(lists, lists, ks, weights, weights)
def test_scores_follow_the_formula_and_ties_the_rule(dense, bm25, k, dense_weight, bm25_weight):
    def place(ids, id):
        return list(dict.fromkeys(ids)).index(id) + 1 if id in ids else float("inf")

    def score(id):
        return dense_weight / (k + place(dense, id)) + bm25_weight / (k + place(bm25, id))

    expected = sorted({*dense, *bm25}, key=lambda id: (-score(id), place(bm25, id), place(dense, id)))
    ranked = fuse(leg(dense), leg(bm25), k, dense_weight, bm25_weight)
    assert [(each.chunk.id, each.score, each.fused_rank) for each in ranked] == [
        (id, score(id), place) for place, id in enumerate(expected, start=1)
    ]


@given(lists, lists, st.randoms())
def test_raw_scores_change_nothing(dense, bm25, random):
    rescored = [[hit(id, score=random.uniform(-9, 9)) for id in ids] for ids in (dense, bm25)]
    assert rank(*rescored) == rank(dense, bm25)


@given(lists, st.permutations("ABCDEF"), st.integers(1, 5), ks)
def test_rising_in_a_leg_never_lowers_a_hit(dense, bm25, place, k):
    risen = [bm25[place], *bm25[:place], *bm25[place + 1 :]]
    assert ids(rank(dense, risen, k=k)).index(risen[0]) <= ids(rank(dense, bm25, k=k)).index(risen[0])


@given(lists, ks)
def test_a_lone_leg_keeps_its_order(only, k):
    assert ids(rank(only, [], k=k)) == ids(rank([], only, k=k)) == list(dict.fromkeys(only))


def test_the_default_is_plain_fusion():
    first, second = rank("AB", "B")
    k = ranking.DEFAULT_K
    assert (first.chunk.id, first.score, second.score) == ("B", 1 / (k + 2) + 1 / (k + 1), 1 / (k + 1))
    assert (first.final_score, first.moves) == (None, {})


def test_equal_text_in_two_documents_is_two_hits():
    assert ids(rank(["eu.md#0", "us.md#0"], ["us.md#0", "eu.md#0"])) == ["us.md#0", "eu.md#0"]


def test_one_chunk_with_other_fields_on_each_leg_is_one_hit():
    first, *rest = rank([hit("a#0", year=1)], ["x", "y", hit("a#0", team="b")], k=60)
    assert (first.score, first.dense_rank, first.bm25_rank) == (1 / 61 + 1 / 63, 1, 3)
    assert ids(rest) == ["x", "y"]


def test_a_repeat_earns_nothing_and_takes_no_rank():
    assert [(each.bm25_rank, each.score) for each in rank("", "AAB", k=60)] == [(1, 1 / 61), (2, 1 / 62)]


def test_collapsing_does_not_add_up_chunks():
    capped = ranking.cap(rank([], ["b#0", "a#0", "a#1", "a#2"], k=60), 1)
    assert [(each.chunk.id, each.score) for each in capped] == [("b#0", 1 / 61), ("a#0", 1 / 62)]


def test_weights_decide():
    assert ids(rank("AB", "BA", k=60, weights={"bm25": 3})) == ["B", "A"]
    assert ids(rank("AB", "BA", k=60, weights={"dense": 3})) == ["A", "B"]


TUNED = profile(
    k=10,
    depth=30,
    weights={"dense": 2},
    routes={"code": {"weights": {"dense": 0}}},
    linear={"weights": {"terms": 1}},
)


def test_a_route_beats_its_profile_for_its_own_kind_alone():
    routed, other = plan("ERR_CONN_RESET", profile=TUNED), plan("refunds", profile=TUNED)
    assert (routed.route, routed.k, routed.depth, routed.weights.dense) == ("code", 10, 30, 0)
    assert (other.route, other.weights.dense) == (None, 2)


@pytest.mark.parametrize("fields", [{"k": 60}, {"weights": {"dense": 5}}, {"mode": "dense"}])
def test_an_explicit_request_is_neither_routed_nor_reordered(fields):
    resolved = plan("ERR_CONN_RESET", profile=TUNED, **fields)
    assert (resolved.route, resolved.linear, resolved.k) == (None, None, fields.get("k", 10))
    assert resolved.weights.dense > 0


def test_the_learned_model_reorders_the_head_and_says_so():
    dense = [hit("A", "shipping"), hit("B", "refunds"), hit("C", "refunds")]
    learned = profile(k=1, linear={"depth": 2, "weights": {"terms": 1}})
    ranked = rank(dense, dense, profile=learned)
    assert [(each.chunk.id, each.fused_rank, each.score, each.final_score) for each in ranked] == [
        ("B", 2, 2 / 3, 1),
        ("A", 1, 1, 2 / 3),
        ("C", 3, 1 / 2, 1 / 2),
    ]
    assert [each.moves for each in ranked] == [{"learned": 1 - 2 / 3}, {"learned": 2 / 3 - 1}, {}]
    assert ids(rank(dense, [], profile=learned)) == ["A", "B", "C"]


def test_features_measure_the_match():
    chunks = [hit("a#0", "The KX-TG1032 cordless phone", title="Phone"), hit("b#1", "A kettle")]
    full, none = describe("KXTG1032 cordless phone", rank(chunks, chunks[:1]), 40, analyser())
    assert tuple(full) == FEATURES
    assert (full["identifiers"], full["title_terms"], full["dense_top"]) == (1, 1 / 4, 1)
    assert (none["identifiers"], none["terms"], none["bm25_top"], none["dense_top"]) == (0, 0, 0, 2 / 3)


def test_features_see_sentences_fragments_and_likeness():
    texts = ["Green tea is hot.", "Green paint. Tea is hot.", "A greentea kettle", "Tax forms"]
    chunks = [hit(f"d{n}#0", text) for n, text in enumerate(texts)]
    together, apart, joined, other = describe("green tea", rank(chunks, chunks), 40, analyser())
    assert (together["sentence"], apart["sentence"], apart["rare_terms"]) == (1, 1 / 2, 1)
    assert (joined["terms"], joined["fragments"], other["fragments"]) == (0, 1, 0)
    assert together["like_query"] > apart["like_query"] > other["like_query"] == 0
    assert apart["like_leaders"] > other["like_leaders"] == 0


@pytest.mark.parametrize("stop", ["。", "। "])
def test_sentences_end_as_their_script_ends_them(stop):
    found, scores = hit("A"), []
    for text in (f"東京 大阪{stop}", f"東京{stop}大阪"):
        hits = fuse([found._replace(chunk=found.chunk._replace(text=text))], [], 5, 1, 1)
        scores.append(describe("東京 大阪", hits, 1, analyser())[0]["sentence"])
    assert scores == [1, 0.5]


def test_features_of_nothing_are_zero():
    [row] = describe("???", rank([hit("a#1", "")], []), 40, analyser())
    assert {name for name, value in row.items() if value} == {"dense_top", "dense_broad"}


def test_boosts_multiply_and_leave_the_fused_score_alone():
    boosts = [{"filter": {"tier": "gold"}, "factor": 3}, {"filter": {"source": "docs/B"}, "factor": 2}]
    first, second = rank(["A", hit("B", tier="gold")], [], k=2, boosts=boosts)
    assert (first.chunk.id, first.fused_rank, first.score, first.final_score) == ("B", 2, 1 / 4, 6 / 4)
    assert (first.moves, second.moves, second.final_score) == ({"boost": 5 / 4}, {}, 1 / 3)


def test_a_request_can_switch_off_a_profiles_boosts():
    boosted = profile(boosts=[{"filter": {"document_id": "A"}, "factor": 0.1}])
    assert ids(rank("AB", "", profile=boosted)) == ["B", "A"]
    assert ids(rank("AB", "", profile=boosted, boosts=[])) == ["A", "B"]


@pytest.mark.parametrize(
    ("when", "factor"),
    [
        (NOW, 2),
        (NOW - 30 * DAY, 1.5),
        ((NOW - 30 * DAY) * 1000, 1.5),
        (str(NOW - 30 * DAY), 1.5),
        ("20261216", 1 + 0.5 ** (91 / 90)),
        (NOW + 999 * DAY, 2),
        ("2026-12-16T08:00:00Z", 1.5),
        ("2026-12-16 09:00+01:00", 1.5),
        ("2026-12-16T08:00", 1.5),
        ("0001-01-01", 1),
        (-(2**53), 1),
        ("last week", 1),
        (True, 1),
    ],
)
def test_recency_halves_its_lift_each_half_life(when, factor):
    dated, undated = rank([hit("A", updated=when), "B"], [], recency={"key": "updated", "half_life_days": 30})
    assert dated.final_score == pytest.approx(dated.score * factor)
    assert undated.final_score == undated.score


def test_a_reranker_orders_the_head_alone():
    ranked = ranking.reranked(rank("ABC", ""), [0.001, 0.9])
    assert [(each.chunk.id, each.fused_rank) for each in ranked] == [("B", 2), ("A", 1), ("C", 3)]
    assert ranked[0].final_score == 0.9 == pytest.approx(ranked[0].score + ranked[0].moves["rerank"])


def test_described_settings_hold_no_values():
    described = plan("secret words", boosts=[{"filter": {"tenant": "secret"}, "factor": 2}]).describe()
    assert described["boosts"] == [{"keys": ["tenant"], "factor": 2}]
    assert "secret" not in str(described)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"boosts": [{"filter": {"year": {"$gtee": 1}}, "factor": 2}]}, r"boosts.0.filter.*\$gtee"),
        ({"weights": {"dense": 0, "bm25": 0}}, "weights.*both be 0"),
        ({"profile": profile(routes={"poem": {}})}, "routes.poem"),
        ({"profile": profile(linear={"weights": {"luck": 1}})}, "weights.luck"),
    ],
)
def test_wrong_settings_are_refused_by_name(fields, message):
    with pytest.raises(InvalidRequest, match=message):
        plan(**fields)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"version": 2, "name": "p", "model": "m", "novel": 1}', "version"),
        (b'{"name": "q", "model": "m"}', "'q'"),
        (b'{"name": "p", "model": "m", "boosts": [{"filter": {"$no": 1}, "factor": 2}]}', "boosts.0"),
        (b'{"name": "p",', "JSON.*line 1"),
        (b"[]", "JSON object"),
        (b'{"name": "p", "model": "m", "k": NaN}', "k: .*finite"),
        (b'{"name": "p", "model": "m", "routes": {"code": {"k": 1}, "code": {}}}', "'code' is given twice"),
        (b'{"name": "p", "model": "caf\xe9"}', "UTF-8"),
    ],
)
def test_a_broken_profile_is_named(tmp_path, content, message):
    (tmp_path / "p.json").write_bytes(content)
    with pytest.raises(Misconfigured, match=f"profile 'p'.*{message}"):
        load(str(tmp_path), "p")


def test_a_profile_saved_by_notepad_loads(tmp_path):
    (tmp_path / "p.json").write_bytes(b'\xef\xbb\xbf{"name": "p",\r\n"model": "m", "k": 7}\r\n')
    assert load(str(tmp_path), "p").k == 7


@pytest.mark.parametrize(
    ("kind", "queries"),
    {
        "code": ["ERR_CONN_RESET", "std::io::Error in /var/log/app", "rm -rf", "getUserName fails", "v2.3.1"],
        "product": ["Panasonic KX-TG1032", "sony wh-1000xm5 manual", "iPhone 15 Pro"],
        "acronym": ["IAM MFA policy", "SSO", "what is a VPC NAT"],
        "question": ["how do I rotate keys", "Wie ändere ich mein Passwort?", "WHERE IS MY DELIVERY"],
        "other": [
            "refunds",
            "sales in 2024",
            "the 21st century",
            "...",
            "東京タワー",
            "BRCA1 repairs broken cells.",
        ],
    }.items(),
)
def test_kinds(kind, queries):
    assert [classify(query) for query in queries] == [kind] * len(queries)
