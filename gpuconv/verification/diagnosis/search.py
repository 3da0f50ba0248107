"""Looks for the fewest faults whose imitation gives what was found."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import islice, product

from gpuconv.verification.diagnosis.coefficients import fitted, is_linear, nearest_standard
from gpuconv.verification.diagnosis.faults import (
    ENTANGLED,
    FAULTS,
    SCRAMBLING,
    Explanation,
    of_kind,
    recipe_of,
    without,
)
from gpuconv.verification.diagnosis.imitation import Imitation
from gpuconv.verification.diagnosis.recipe import Recipe, Variant
from gpuconv.verification.diagnosis.scoring import Score, is_evident, score

# What a fault must take off the score to be worth its place. A habit is no accusation, so it needs less.
_PRICES = {"matrix": 0.03, "other": 0.03, "habit": 0.01}
_RARE = 2
_LIKELIEST = 3
_SCRAMBLED = 3.0  # a score above which the picture may be scrambled: an error of some steps
_WORTH_A_FIT, _WORTH_NAMING = 0.15, 0.5  # what fitted coefficients must take off
_FIRM = -6.0  # a score below which the colours are right, but for a few samples


def explain(imitation: Imitation, start: Explanation) -> Explanation:
    plain = _Search(imitation, fits=False)
    every = of_kind("matrix", "other", "habit")
    # A wrong scale drowns every other fault, so it is settled first. If that leads nowhere, it may have been wrong.
    first = plain.cheapest(start, {}, *plain.moves({}, ["scale"]))
    best = plain.improved(first, every)
    if first and plain.score(best).value > _FIRM:
        best = plain.cheapest(best, plain.improved({}, [id for id in every if id != "scale"]))
    if not (plain.score(best).exact or imitation.spec.tone):
        fitting = _Search(imitation, fits=True)
        structure: Explanation = without(best, *of_kind("matrix"))
        if fitting.score(structure).value < plain.score(best).value - _WORTH_A_FIT:
            structure = fitting.pruned(fitting.improved(structure, of_kind("other", "habit")))
            standard = plain.cheapest(*plain.colourings(structure))
            best = plain.cheapest(best, plain.improved(standard, every))
            recipe = fitting.recipe(structure)
            better = fitting.score(structure).value < plain.score(best).value - _WORTH_NAMING
            if better and all(is_linear(imitation, recipe, recipe_of(rival)) for rival in (best, standard)):
                return {**structure, **nearest_standard(imitation, recipe, plain.colourings(structure, matrices=False))}
    return plain.pruned(best)


class _Search:
    """With `fits`, each recipe gets the coefficients that suit it best, so that wrong ones hide no other fault."""

    def __init__(self, imitation: Imitation, *, fits: bool) -> None:
        self._imitation = imitation
        self._completed: Callable[[Recipe], Recipe] = (
            cache(partial(fitted, imitation)) if fits else lambda recipe: recipe
        )
        self._score = cache(lambda recipe: score(imitation, self._completed(recipe)))
        self._variants = cache(lambda id, recipe: list(FAULTS[id].variants(imitation, recipe)))
        self._fits = fits

    def recipe(self, explanation: Explanation) -> Recipe:
        return self._completed(recipe_of(explanation))

    def score(self, explanation: Explanation) -> Score:
        return self._score(recipe_of(explanation))

    def cost(self, explanation: Explanation) -> float:
        prices = (_PRICES[FAULTS[id].kind] * (_RARE if one.rare else 1) for id, one in explanation.items())
        return round(self.score(explanation).value + sum(prices), 3)  # so that of equals the first stays

    def cheapest(self, *explanations: Explanation) -> Explanation:
        return min(explanations, key=self.cost)

    def improved(self, best: Explanation, ids: Sequence[str]) -> Explanation:
        """Takes the best of the smallest kind of step that helps, until none does."""
        while True:
            for neighbours in (self._removals, self.moves, self._exchanges, self._pairs):
                found = self._best_of(best, neighbours(best, ids))
                if found is not best:
                    break
            else:
                return best
            best = found

    def pruned(self, explanation: Explanation) -> Explanation:
        """Without the faults for which the evidence is too weak, the least useful going first."""
        while doubtful := [
            without(explanation, id)
            for id in explanation
            if not is_evident(self._imitation, self.recipe(explanation), self.recipe(without(explanation, id)))
            and FAULTS[id].kind != "habit"
        ]:
            explanation = self.cheapest(*doubtful)
        return explanation

    def moves(self, explanation: Explanation, ids: Iterable[str], most: int | None = None) -> Iterator[Explanation]:
        """With one fault added or changed."""
        if not self.score(explanation).exact:
            yield from self._with_each(explanation, ids, most)

    def colourings(self, explanation: Explanation, *, matrices: bool = True) -> Iterator[Explanation]:
        """With each combination of the faults that are parts of the matrix."""
        ids = [id for id in of_kind("matrix") if matrices or id != "matrix"]
        rest = without(explanation, *of_kind("matrix"))
        choices: list[list[Variant | None]] = [[None, *self._variants(id, recipe_of(rest))] for id in ids]
        for chosen in product(*choices):
            added = {id: one for id, one in zip(ids, chosen, strict=True) if one}
            if len(added) <= 3 and not (len(added) == 3 and any(one.rare for one in added.values())):
                yield rest | added

    def _with_each(
        self, explanation: Explanation, ids: Iterable[str], most: int | None = None
    ) -> Iterator[Explanation]:
        for id in ids:
            around = recipe_of(explanation if id == "shifted" else without(explanation, id))
            for one in islice(self._variants(id, around), most):
                yield {**explanation, id: one}

    def _best_of(self, best: Explanation, others: Iterable[Explanation]) -> Explanation:
        for other in others:
            if self.cost(other) < self.cost(best):
                best = other
                if self.score(best).exact:
                    break
        return best

    def _removals(self, explanation: Explanation, ids: Sequence[str]) -> Iterator[Explanation]:
        return (without(explanation, id) for id in explanation if id in ids)

    def _exchanges(self, explanation: Explanation, ids: Sequence[str]) -> Iterator[Explanation]:
        """With one fault in place of another, which may have been a poor copy of it."""
        if not self._fits and not self.score(explanation).exact and self.score(explanation).value > _FIRM:
            yield from self.colourings(explanation)
        for id in explanation:
            rest = without(explanation, id)
            if self.score(explanation).exact:
                rivals = [other for other in ids if FAULTS[other].kind == "habit" or other in rest]
            else:
                rivals = [other for other in ids if (FAULTS[other].kind == "matrix") == (FAULTS[id].kind == "matrix")]
            yield from self._with_each(rest, (other for other in rivals if other != id))

    def _pairs(self, explanation: Explanation, ids: Sequence[str]) -> Iterator[Explanation]:
        """With two faults that hide each other, among `ids` or not: one that misled alone may be right in a pair."""
        if self.score(explanation).exact:
            return
        scrambled = self.score(explanation).value > _SCRAMBLED
        for first, second in ENTANGLED + (SCRAMBLING if scrambled else ()):
            for half in self._with_each(without(explanation, first, second), [first], _LIKELIEST):
                yield from self._with_each(half, [second])
