import unicodedata

import pytest
import Stemmer
from hypothesis import given
from hypothesis import strategies as st

from twinrank import analysis
from twinrank.analysis import analyser
from twinrank.errors import InvalidRequest, Misconfigured
from twinrank.models import FIELDS


def matched(query, text, language="en"):
    """The weight of the query's terms that the text holds."""
    held = analyser(language).analyse("", text)
    return sum(term.weight for term in analyser(language).query(query) if term.text in held[term.field])


@pytest.mark.parametrize(
    ("language", "query", "text"),
    [
        ("en", "rotating key", "Keys rotated"),
        ("en", "user", "the user’s"),
        ("en", "cafe", "Café"),
        ("en", "café", unicodedata.normalize("NFD", "CAFÉ")),
        ("en", "office", "oﬃce"),
        ("en", "abc", "ＡＢＣ"),
        ("en", "database", "data\u00adbase"),
        ("en", "bose", "Bose™"),
        ("en", "URL", "URLs"),
        ("en", "response", "getHTTPResponse"),
        ("en", "reset", "ERR_CONN_RESET"),
        ("en", "email", "e-mail"),
        ("en", "log", "/var/log/app"),
        ("en", "usa", "U.S.A."),
        ("en", "ground truth", "groundtruth"),
        ("en", "groundtruth", "ground truth"),
        ("de", "Haus", "Häuser"),
        ("de", "Strasse", "Straße"),
        ("de", "mueller", "Müller"),
        ("fr", "avions", "L'avion"),
        ("fr", "securite", "sécurité"),
        ("fr", "sécurité", "SECURITE"),
        ("es", "canciones", "canción"),
        ("pt-BR", "informações", "informação"),
        ("ru", "книги", "книгами"),
        ("el", "ΟΔΟΣ", "οδός"),
        ("tr", "istanbul", "İSTANBUL"),
        ("tr", "ışık", "IŞIK"),
        ("ar", "كتاب", "الكِتَاب"),
        ("hi", "किताब", "किताबें"),
        ("ja", "タワー", "東京ﾀﾜｰに行く"),
        ("zh", "猫", "我的猫很好"),
        ("en", "lambda", "使用Lambda函数"),
        ("ko", "서울", "서울에서"),
        ("ko", "서울", unicodedata.normalize("NFD", "서울에서")),
        ("th", "ภาษา", "ฉันเรียนภาษาไทย"),
        ("th", "น้ำ", "ดื่มน้ำเย็น"),
        ("th", "2567", "ปี๒๕๖๗"),
        ("hi", "2024", "२०२४"),
        ("hi", "ज़रूरत", "जरूरत"),
        ("hi", "आँख", "आंख"),
        ("ar", "2024", "\u0662\u0660\u0662\u0664"),
        ("ar", "كتاب", "والكتاب"),
        ("ar", "مستشفي", "مستشفى"),
        ("none", "احمد", "أحمد"),
        ("none", "كتاب", "كتـــاب"),
        ("ja", "葛", "葛\U000e0100城"),
        ("ja", "C#", "C#で開発"),
        ("zh", "C#", "学习Java/C＃编程"),
    ],
)
def test_other_forms_of_a_word_match(language, query, text):
    assert matched(query, text, language) > 0


def test_turkish_capitals_have_the_stem_of_their_own_lower_case():
    assert analyser("tr").split("KAPILARI SINAVLARI İŞLERİ") == analyser("tr").split(
        "kapıları sınavları işleri"
    )


SPELLINGS = [
    "KX-TG1032",
    "KXTG1032",
    "kx_tg_1032",
    "KX TG 1032",
    "kx.tg-1032",
    "KX TG1032",
    "ＫＸ－ＴＧ１０３２",
]


@pytest.mark.parametrize("query", SPELLINGS)
def test_a_model_number_is_found_however_it_is_punctuated(query):
    for text in SPELLINGS:
        assert matched(query, text) > max(
            matched(query, text.replace(a, b)) if a in text else 0 for a, b in DIGITS
        )


DIGITS = [("32", "33"), ("３２", "３３")]


@pytest.mark.parametrize(
    ("query", "right", "wrong"),
    [
        ("2.3.1", "in v2.3.1", "in 1.2.3, 3.1 and 23.1"),
        ("C++", "C/C++ code", "C and C# code"),
        ("c#", "Written in C#.", "Written in C++ or C."),
        ("IT budget", "The IT budget", "It is a budget"),
        ("US sales", "US sales", "Tell us of sales"),
        ("cold start", "a cold start", "start when cold"),
        ("errConnReset", "ERR_CONN_RESET", "reset conn err"),
        ("東京", "東京都", "京都の東"),
    ],
)
def test_the_exact_thing_outweighs_a_lookalike(query, right, wrong):
    assert matched(query, right) > matched(query, wrong)


@pytest.mark.parametrize("quoted", ['"cold start"', "“cold start”", "„cold start“", '27" tv "cold start"'])
def test_quotes_lift_the_phrase_and_require_nothing(quoted):
    assert matched(quoted, "a cold start") > matched("cold start", "a cold start") + 1
    assert matched(quoted, "start when cold") == matched("cold start", "start when cold")


def test_quotes_lift_a_lone_word():
    assert matched('"cold" start', "cold") > matched("cold start", "cold")


@pytest.mark.parametrize("query", ["the of and", "???", '""', "WHAT IS IT FOR", "\u0301", "\ud800"])
def test_a_query_may_have_no_terms(query):
    assert analyser().query(query) == []


@pytest.mark.parametrize("quotes", ["»«", "『』", "””", "«»"])
def test_other_languages_quote_in_their_own_marks(quotes):
    assert analyser().query("cold start".join(quotes)) == analyser().query('"cold start"')


def test_the_title_counts_in_the_body_and_again_alone():
    assert analyser().analyse("Cold starts", "are slow") == {
        "body": ["cold", "start", "slow"],
        "pairs": ["coldstart"],
        "title": ["cold", "start"],
    }


def test_a_long_query_keeps_its_words_before_its_pairs():
    terms = analyser().query(" ".join(map(str, range(1000, 1200))))
    assert len(terms) == analysis.MAX_TERMS
    assert {term.text for term in terms if term.field == "body"} >= set(map(str, range(1000, 1200)))


awkward = st.sampled_from(
    ["a" * 300, "ﷺ" * 99, "漢", "-", "_", ".", "'s", "1", "Ab", " ", "\u0301" * 200, "ﾞ"]
)


@given(st.lists(st.one_of(st.text(), awkward)).map("".join), st.sampled_from(["en", "ar", "el", "none"]))
def test_terms_suit_both_engines_and_spans_agree(text, language):
    analysed = analyser(language).analyse("", text)
    asked = analyser(language).query(text)
    assert tuple(analysed) == FIELDS
    assert len({(term.field, term.text) for term in asked}) == len(asked)
    for term in [*analysed["body"], *analysed["pairs"], *(term.text for term in asked)]:
        assert term.split() == [term] and len(term.encode()) < 200
    assert sorted(term for _, _, term in analyser(language).spans(text)) == sorted(analysed["body"])


def test_spans_point_into_the_text_as_written():
    text = "The ﬁles of KX-10"
    assert [(text[start:end], term) for start, end, term in analyser().spans(text)] == [
        ("ﬁles", "file"),
        ("KX", "kx"),
        ("KX-10", "kx10"),
        ("10", "10"),
    ]


def test_every_snowball_language_has_stems_and_stop_words():
    for name in set(Stemmer.algorithms()) - {"porter", "dutch_porter"}:
        _, *stop_words = analysis.languages()[analyser(name.title()).language]
        assert stop_words and analyser(name).query(" ".join(stop_words)) == []


def test_unknown_languages_and_versions_are_refused_by_name():
    with pytest.raises(InvalidRequest, match="klingon"):
        analyser("klingon")
    with pytest.raises(Misconfigured, match="version 99"):
        analyser("en", 99)
