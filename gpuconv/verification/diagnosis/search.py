"""Searches for the smallest set of faults with which the fault model gives the converter's output."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import count, islice, product

from gpuconv.verification.diagnosis import coefficients, faults
from gpuconv.verification.diagnosis.fault_model import FaultModel
from gpuconv.verification.diagnosis.faults import FAULTS, Explanation, of_kind, settings_of, without
from gpuconv.verification.diagnosis.remainder import MAX_NOISE, rms
from gpuconv.verification.diagnosis.scoring import Score, is_evident, score
from gpuconv.verification.diagnosis.settings import FaultSettings, Variant

# A fault is kept only if it lowers the score by more than its penalty. A tolerated difference blames nobody, so its
# penalty is smaller.
_PENALTIES = {"matrix": 0.03, "other": 0.03, "tolerated": 0.01}
_RARE_FACTOR = 2  # The penalty of a rare variant is so many times as large.
_PAIRED_VARIANTS = 3  # So many variants of the first fault of a pair are tried.
_SCRAMBLED_SCORE = 3.0  # Above this score the error is several 8-bit steps, and the picture may be scrambled.
_MAX_GROSS_CHANGES = 7  # Nearly any change then helps a little, so the search gives up after so many.
_GOOD_SCORE = -6.0  # Below this score the colours are right, except in a few samples.
# Fitted coefficients must lower the score by the first number to be searched further, and by the second to be named.
_GAIN_TO_SEARCH, _GAIN_TO_NAME = 0.15, 0.5
# These faults flatten the picture, which lowers the score of any gross error. If a search with one of them gives no
# good match, it is repeated without them.
_MISLEADING = ("scale", "normalisation", "signed", "offset")


def explain(model: FaultModel, start: Explanation) -> Explanation:
    """Return the best explanation of the converter's output. `start` is the result of an earlier search, or empty."""
    search, all_ids = _Search(model, fits=False), list(FAULTS)
    # A wrong scale hides every other fault, and so does chroma that wraps around. So those are chosen first.
    wrapping = islice(search.additions({}, ["no-clamp"]), model.frame.format.model == "yuv")
    wrapped = (each for fault in wrapping for each in search.additions(fault, ["offset"]))
    first = search.cheapest(start, {}, *search.additions({}, ["scale"]), *wrapped)
    first = search.cheapest(first, *search.additions({}, _MISLEADING if first else ()))  # These resemble each other.
    best = search.improved(first, all_ids)
    if {*first, *best} & {*_MISLEADING} and search.score(best).value > _GOOD_SCORE:
        second = search.improved({}, [id for id in all_ids if id not in _MISLEADING])
        is_hopeless = "scale" not in best and max(map(rms, model.evidence(settings_of(best)))) > MAX_NOISE
        best = second if is_hopeless else search.cheapest(best, second)
        all_ids = [id for id in all_ids if id in best or id not in _MISLEADING]
    models = model.spec.source.format.model, model.spec.result.format.model
    has_matrix = {*models} == {"yuv", "rgb"} or models in (("rgb", "gray"), ("yuv", "yuv"))
    if search.score(best).exact or model.spec.conversion or model.spec.plane_by_plane or not has_matrix:
        return search.pruned(best)

    # The coefficients may match no standard. Fit them, and search again for the faults outside the matrix.
    fitting = _Search(model, fits=True)
    others: Explanation = without(best, *of_kind("matrix"))
    if fitting.score(others).value < search.score(best).value - _GAIN_TO_SEARCH:
        others = fitting.pruned(fitting.improved(others, of_kind("other", "tolerated")))
        standard = search.cheapest(*search.matrix_combinations(others))
        best = search.cheapest(best, search.improved(standard, all_ids))
        fitted = fitting.settings(others)
        fits_better = fitting.score(others).value < search.score(best).value - _GAIN_TO_NAME
        if fits_better and all(coefficients.is_credible(model, fitted, settings_of(e)) for e in (best, standard)):
            candidates = search.matrix_combinations(others, other_standards=False)
            if fit := coefficients.explain_fit(model, fitted, candidates):
                return {**others, **fit}
    return search.pruned(best)


class _Search:
    """A greedy search among explanations, which caches their scores.

    With `fits`, each explanation is scored with the coefficients that fit it best, so that wrong coefficients hide no
    other fault. In the methods, `ids` are the faults that may be added, changed or removed.
    """

    def __init__(self, model: FaultModel, *, fits: bool) -> None:
        self._model, self._fits = model, fits
        self._with_fit = cache(lambda settings: coefficients.fit_matrix(model, settings) if fits else settings)
        self._score = cache(lambda settings: score(model, self._with_fit(settings)))
        self._variants = cache(lambda id, settings: list(FAULTS[id].variants(model, settings)))

    def settings(self, explanation: Explanation) -> FaultSettings:
        return self._with_fit(settings_of(explanation))

    def score(self, explanation: Explanation) -> Score:
        return self._score(settings_of(explanation))

    def cost(self, explanation: Explanation) -> float:
        """Return the score plus the penalties. It is rounded, so that the first of two nearly equal ones is kept."""
        penalties = (_PENALTIES[FAULTS[id].kind] * (_RARE_FACTOR if v.rare else 1) for id, v in explanation.items())
        return round(self.score(explanation).value + sum(penalties), 3)

    def cheapest(self, *explanations: Explanation) -> Explanation:
        return min(explanations, key=self.cost)

    def improved(self, best: Explanation, ids: Sequence[str]) -> Explanation:
        """Change the explanation until no change lowers its cost.

        The kinds of change are tried from the smallest to the largest. Of the first kind that helps, the best is made.
        """
        kinds = self._removals, self.additions, self._exchanges, self._pairs
        for made in count():
            better = (self._best_of(best, changes(best, ids)) for changes in kinds)
            is_lost = made >= _MAX_GROSS_CHANGES and self.score(best).value > _SCRAMBLED_SCORE
            if is_lost or (changed := next((each for each in better if each is not best), None)) is None:
                break
            best = changed
        return best

    def pruned(self, explanation: Explanation) -> Explanation:
        """Remove the faults for which the evidence is too weak, one at a time and the least useful first."""
        smaller = (without(explanation, id) for id in explanation if FAULTS[id].kind != "tolerated")
        as_good = [s for s in smaller if not is_evident(self._model, self.settings(explanation), self.settings(s))]
        return self.pruned(self.cheapest(*as_good)) if as_good else explanation

    def additions(self, explanation: Explanation, ids: Iterable[str]) -> Iterable[Explanation]:
        """Return the explanations that have one more fault, or another variant of one fault."""
        return () if self.score(explanation).exact else self._with_each(explanation, ids)

    def matrix_combinations(self, explanation: Explanation, *, other_standards: bool = True) -> Iterator[Explanation]:
        """Yield the explanation with each combination of up to three faults of the kind "matrix".

        A combination of three has no rare variant. Without `other_standards`, the fault `matrix` is left out.
        """
        ids = [id for id in of_kind("matrix") if other_standards or id != "matrix"]
        others = without(explanation, *of_kind("matrix"))
        choices: list[list[Variant | None]] = [[None, *self._variants(id, settings_of(others))] for id in ids]
        for chosen in product(*choices):
            added = {id: variant for id, variant in zip(ids, chosen, strict=True) if variant}
            if len(added) <= (2 if any(variant.rare for variant in added.values()) else 3):
                yield others | added

    def _with_each(self, explanation: Explanation, ids: Iterable[str]) -> Iterator[Explanation]:
        """Yield the explanation with each variant of each of these faults."""
        for id in ids:
            # A shift is refined from its present value. Any other fault is chosen afresh.
            settings = settings_of(explanation if id == "shifted" else without(explanation, id))
            yield from ({**explanation, id: variant} for variant in self._variants(id, settings))

    def _best_of(self, best: Explanation, candidates: Iterable[Explanation]) -> Explanation:
        """Return the cheapest of `best` and the candidates. Stop early at a cheaper one that is exact."""
        for candidate in candidates:
            if self.cost(candidate) < self.cost(best):
                best = candidate
                if self.score(best).exact:
                    break
        return best

    def _removals(self, explanation: Explanation, ids: Sequence[str]) -> Iterator[Explanation]:
        return (without(explanation, id) for id in explanation if id in ids)

    def _exchanges(self, explanation: Explanation, ids: Sequence[str]) -> Iterator[Explanation]:
        """Yield the explanations in which one fault replaces another, which may only have resembled it."""
        value, exact = self.score(explanation)
        if not self._fits and not exact and value > _GOOD_SCORE:
            yield from self.matrix_combinations(explanation)
        for id in explanation:
            rest = without(explanation, id)
            alike = of_kind("matrix") if FAULTS[id].kind == "matrix" else of_kind("other", "tolerated")
            rivals = [*of_kind("tolerated"), *rest] if exact else alike
            yield from self._with_each(rest, (other for other in ids if other in rivals and other != id))

    def _pairs(self, explanation: Explanation, ids: Sequence[str]) -> Iterator[Explanation]:
        """Yield the explanations with a pair of faults that hide each other.

        It ignores `ids`, because a fault that was misleading alone may be right as one of a pair.
        """
        value, exact = self.score(explanation)
        pairs = faults.HIDDEN_PAIRS + (faults.SCRAMBLING_PAIRS if value > _SCRAMBLED_SCORE else [])
        for first, second in () if exact else pairs:
            for with_first in islice(self._with_each(without(explanation, first, second), [first]), _PAIRED_VARIANTS):
                yield from self._with_each(with_first, [second])
