"""What the inspector page asks of the server."""

from collections.abc import Callable, Collection
from pathlib import Path

from pydantic import Field

from twinrank import analysis, contract, ranking
from twinrank.errors import InvalidRequest
from twinrank.models import LEGS, Json
from twinrank.profiles import Strict
from twinrank_workbench import judgments
from twinrank_workbench.render import query_terms
from twinrank_workbench.targets import Target
from twinrank_workbench.why.diagnosis import diagnose
from twinrank_workbench.why.evidence import explained

EXAMPLES = 8


class _Judgment(Strict):
    query: contract.Query
    document_id: contract.Id = Field(pattern=r"\S")
    relevance: int | None = Field(ge=0, le=judgments.MAX_RELEVANCE)


class _Question(Strict):
    search: Json
    document_id: contract.Id


class Inspector:
    def __init__(self, target: Target, judgments_file: Path) -> None:
        self._target = target
        self._file = judgments_file
        self.routes: dict[str, Callable[[Json], Json]] = {
            "about": self._about,
            "search": self._search,
            "judge": self._judge,
            "why": self._why,
        }

    def _about(self, _: Json) -> Json:
        try:
            queries = self._judged()
        except InvalidRequest:
            queries = []  # the first search says what is wrong with the file
        plain = contract.parse(contract.SearchRequest, {"query": "?"})
        return {
            "target": self._target.name,
            "file": str(self._file),
            "profiles": sorted(path.stem for path in self._target.profiles.glob("*.json")),
            "queries": [query.text for query in queries[:: max(1, len(queries) // EXAMPLES)][:EXAMPLES]],
            "settings": ranking.resolve(plain, None).describe(),
        }

    def _search(self, request: Json) -> Json:
        """Not logged: every move of a slider would count as a search that nobody clicked."""
        limit = contract.parse(contract.SearchRequest, request).limit
        reply = explained(self._target, request)
        explain = reply["explain"]
        analyser = analysis.analyser(explain["settings"]["language"], explain["settings"]["analyser_version"])
        own, joined = query_terms(explain)
        terms = {*own, *joined}
        rows = {row["id"]: row for leg in LEGS for row in explain[leg]}
        held = {term for row in rows.values() for term in analyser.analyse(row["title"], row["text"])["body"]}

        def marked(text: str) -> list[str]:
            return pieces(text, [span for span in analyser.spans(text) if span[2] in terms])

        # Spans are slow to find, so only the first `limit` of each list get them.
        shown = {
            row["id"] for name in (*LEGS, "fused") for row in explain[name] if (row["rank"] or 0) <= limit
        }
        marks = {id: {name: marked(rows[id][name]) for name in ("title", "text")} for id in shown}
        return {
            "reply": reply,
            "marks": marks,
            "terms": [*own, *(term for term in joined if term in held)],
            "matched": sorted(terms & held),
            **self._saved(request["query"]),
        }

    def _judge(self, payload: Json) -> Json:
        judgment = contract.parse(_Judgment, payload)
        self._judged()  # a file that `eval` cannot read is not written to
        try:
            judgments.save(self._file, judgment.query, judgment.document_id, judgment.relevance)
        except OSError as error:
            raise InvalidRequest(f"{self._file}: {error.strerror}") from None
        return {"file": str(self._file), **self._saved(judgment.query)}

    def _why(self, payload: Json) -> Json:
        question = contract.parse(_Question, payload)
        return diagnose(self._target, question.search, question.document_id)

    def _judged(self) -> list[judgments.JudgedQuery]:
        return judgments.read(self._file) if self._file.exists() and self._file.stat().st_size else []

    def _saved(self, query: str) -> Json:
        try:
            grades = {judged.text: judged.relevance for judged in self._judged()}
        except InvalidRequest as error:
            return {"judgments": {}, "problem": str(error)}
        return {"judgments": grades.get(judgments.same_query(query), {})}


def pieces(text: str, spans: Collection[tuple[int, int, str]]) -> list[str]:
    """The text cut into plain and matched pieces in turn. Spans come in order, and may overlap."""
    cuts = [0]
    for start, end, _ in spans:
        if len(cuts) > 1 and start <= cuts[-1]:
            cuts[-1] = max(cuts[-1], end)
        else:
            cuts += [start, end]
    return [text[start:end] for start, end in zip(cuts, [*cuts[1:], len(text)], strict=True)]
