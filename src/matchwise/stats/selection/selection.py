"""Grow a model from steps, hinges and their products, much as MARS does (Friedman 1991).

Each round scans for promising terms, and a stepwise regression then judges them exactly. Terms
can leave again, and their knots can move.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.stats.projection import Projection
from matchwise.stats.selection.scan import LINE, STEP, Scanner
from matchwise.stats.selection.stepwise import StepwiseFit, stepwise
from matchwise.stats.selection.terms import (
    Bins,
    Factor,
    Shape,
    Term,
    term_values,
    times,
    without,
)

_MOST_ROUNDS = 15
_MOST_FACTORS = 4
_MOST_TERMS = 80
_MOST_CANDIDATES = 150
# Each round multiplies this many terms by every factor, and follows up the best few products.
_PARENTS = 40
_LINES_AS_PARENTS = 8
_SHORTLIST = 50
_RUNNERS_UP = 20
_DISTINCT_KNOTS = 9
# A term must also reach this squared t under a test that allows for unequal variances.
_ROBUST_THRESHOLD = 4.0


@dataclass(frozen=True, eq=False)
class Selection:
    terms: tuple[Term, ...]
    bins: Sequence[Bins]

    def columns(self, covariates: Sequence[Floats]) -> Floats:
        """A column for each term."""
        columns = np.empty((len(covariates[0]), len(self.terms)), order="F")
        for number, term in enumerate(self.terms):
            columns[:, number] = term_values(term, self.bins, covariates)
        return columns

    def within_range(self, covariates: Sequence[Floats]) -> list[Floats]:
        """The covariates in use, held within the range on which the terms were chosen."""
        in_use = {factor.covariate for term in self.terms for factor in term}
        return [
            values.clip(bins.lowest, bins.highest) if number in in_use else values
            for number, (values, bins) in enumerate(zip(covariates, self.bins, strict=True))
        ]


def select_terms(
    covariates: Sequence[Floats],
    outcome: Floats,
    base: Projection,
    most: int = _MOST_TERMS,
    clusters: Ints | None = None,
) -> Selection:
    """Choose terms that predict ``outcome`` beyond ``base``, which is fitted to all its rows.

    The ``covariates`` should be standardised. Rows of one of the ``clusters`` are not independent
    evidence for a term.
    """
    search = _Search(covariates, outcome, base)
    terms = search.robustly_significant(search.run(most), clusters)
    return Selection(tuple(terms), search.bins)


class _Search:
    def __init__(self, covariates: Sequence[Floats], outcome: Floats, base: Projection) -> None:
        self.covariates = covariates
        self.base = base
        self.bins = [Bins.of(values) for values in covariates]
        self.scanner = Scanner(self.bins, covariates, base.weights)
        self.outcome_squares = self._squares(outcome)
        self.outcome = outcome - base.predict(outcome)
        self.freedom = int(np.count_nonzero(base.weights)) - base.rank
        self.lines = self._strongest_lines(outcome)
        self.known: dict[Term, tuple[Floats, float]] = {}

    def run(self, most: int) -> list[Term]:
        most = min(most, self.freedom // 4, _MOST_TERMS)
        chosen: list[Term] = []
        runners_up: list[Term] = []
        residuals = self.outcome
        variance = self._squares(residuals) / max(self.freedom, 1)
        if most < 1 or self._squares(residuals) <= 1e-12 * self.outcome_squares:
            return []
        for _ in range(_MOST_ROUNDS):
            proposed = [*self._shortlist(chosen, residuals, variance), *self._moved_knots(chosen)]
            terms = list(dict.fromkeys([*chosen, *runners_up, *proposed[:_MOST_CANDIDATES]]))
            table, squares = self._table(terms)
            thresholds = np.array([self._threshold(term) for term in terms])
            steps = stepwise(table @ table.T, squares, thresholds, len(chosen), self.freedom, most)
            has_grown = steps.chosen[len(chosen) :].any()
            chosen, runners_up = _ranked(terms, steps, thresholds)
            if not has_grown:
                break
            residuals = (table[-1] - steps.slopes @ table[:-1]) / np.sqrt(self.base.weights)
            variance = steps.residual_variance
        return chosen

    def _strongest_lines(self, outcome: Floats) -> list[Term]:
        """The covariates most correlated with the outcome, whose products are tried first."""
        weighted = self.base.weights * self.base.centred(outcome)
        strengths = np.abs([weighted @ values for values in self.covariates])
        strengths /= strengths.max() or 1.0
        lines: list[Term] = []
        for number in np.argsort(-strengths.round(6), kind="stable")[:_LINES_AS_PARENTS].tolist():
            if len(self.bins[number]) > 2:
                lines.append((Factor(number, Shape.LINE),))
            elif len(self.bins[number]) == 2:
                lines.append((Factor(number, Shape.STEP_UP, 1),))
        return lines

    def _shortlist(self, chosen: list[Term], residuals: Floats, variance: float) -> Iterator[Term]:
        # A chosen term less one factor is a parent too, so that the factor can be replaced.
        partial = [without(term, place) for term in chosen for place in range(len(term))]
        parents = dict.fromkeys([(), *self.lines, *chosen, *partial])
        found = []
        for parent in [term for term in parents if len(term) < _MOST_FACTORS][:_PARENTS]:
            values = term_values(parent, self.bins, self.covariates)
            gains = self.scanner.scan(values, residuals)
            # Products face a higher threshold, and one parent must not fill the list.
            handicap, count = (5, 3) if parent else (0, 12)
            scores = (gains.gain / variance).round(4)
            for place in np.argsort(-scores, axis=None, kind="stable")[:count].tolist():
                covariate, kind = divmod(place, scores.shape[1])
                if scores[covariate, kind] > 0:
                    knot = int(gains.knot[covariate, kind])
                    found.append(
                        (handicap - scores[covariate, kind], parent, covariate, kind, knot)
                    )
        for _, parent, covariate, kind, knot in sorted(found)[:_SHORTLIST]:
            yield from _variants(parent, covariate, kind, knot)

    def _moved_knots(self, chosen: list[Term]) -> Iterator[Term]:
        for term in chosen:
            for place, factor in enumerate(term):
                if factor.shape == Shape.LINE:
                    continue
                is_step = factor.shape in (Shape.STEP_UP, Shape.STEP_DOWN)
                distance, first = (1, 1) if is_step else (3, 2)
                for knot in (factor.knot - distance, factor.knot + distance):
                    if first <= knot < len(self.bins[factor.covariate]):
                        yield times(without(term, place), factor._replace(knot=knot))

    def _threshold(self, term: Term) -> float:
        """Twice the logarithm of the number of rivals, which noise alone seldom reaches."""
        knots = []
        for factor in term:
            places = 1 if factor.shape == Shape.LINE else len(self.bins[factor.covariate]) - 1
            # Neighbouring knots give nearly the same term, so only a few count as rivals.
            knots.append(math.log(min(places, _DISTINCT_KNOTS)))
        rivals = math.log(len(self.bins)) + knots[0]
        if len(term) > 1:
            rivals += math.log(10) + sum(knots[1:]) / 2 + len(term) - 2
        return 2 * rivals + 2

    def _squares(self, values: Floats) -> float:
        """The weighted sum of squares about the mean of each stratum."""
        return float(self.base.weights @ self.base.centred(values) ** 2)

    def _table(self, terms: list[Term]) -> tuple[Floats, Floats]:
        """A weighted row for each term and the outcome, less what the base explains.

        Also their sums of squares before that.
        """
        root_weights = np.sqrt(self.base.weights)
        new = [term for term in terms if term not in self.known]
        columns = Selection(tuple(new), self.bins).columns(self.covariates)
        squares = np.einsum("ij,ij,i->j", columns, columns, self.base.weights)
        self.base.remove_from(columns)
        columns *= root_weights[:, None]
        self.known |= dict(zip(new, zip(columns.T, squares, strict=True), strict=True))
        table = np.array([*(self.known[term][0] for term in terms), self.outcome * root_weights])
        squares = np.array([*(self.known[term][1] for term in terms), self.outcome_squares])
        self.known = dict(zip(terms, zip(table, squares, strict=False), strict=False))
        return table, squares

    def robustly_significant(self, chosen: list[Term], clusters: Ints | None) -> list[Term]:
        """Drop terms that only a few large residuals support, as with rare events or outliers."""
        table, _ = self._table(chosen)
        products = table @ table.T
        thresholds = np.array([self._threshold(term) for term in chosen])
        kept = list(range(len(chosen)))
        while kept:
            inverse = np.linalg.pinv(products[np.ix_(kept, kept)], hermitian=True)
            slopes = inverse @ products[kept, -1]
            unique_parts = inverse @ table[kept]
            residuals = table[-1] - slopes @ table[kept]
            # A score test: each term is judged against the residuals that its absence would leave.
            without_each = residuals + (slopes / inverse.diagonal())[:, None] * unique_parts
            scores = unique_parts * without_each
            variances = np.square(scores).sum(axis=1)
            needed = np.full(len(kept), _ROBUST_THRESHOLD)
            if clusters is not None:
                clustered = np.array(
                    [np.square(np.bincount(clusters, row)).sum() for row in scores]
                )
                # The more that clustering matters, the less the stepwise search has shown.
                unproven = 1 - (variances / np.maximum(clustered, variances)) ** 2
                needed = np.maximum(needed, thresholds[kept] * unproven)
                variances = np.maximum(clustered, variances)
            shares_of_needed = slopes**2 / variances / needed
            weakest = int(np.argmin(shares_of_needed))
            if shares_of_needed[weakest] > 1:
                break
            del kept[weakest]
        return [chosen[position] for position in kept]


def _variants(parent: Term, covariate: int, kind: int, knot: int) -> list[Term]:
    """The terms that let the stepwise regression realise one gain that the scan found."""
    if kind == LINE:
        factors = [Factor(covariate, Shape.LINE)]
    elif kind == STEP:
        shapes = [Shape.STEP_UP, Shape.STEP_DOWN] if parent else [Shape.STEP_UP]
        factors = [Factor(covariate, shape, knot) for shape in shapes]
    else:
        factors = [Factor(covariate, shape, knot) for shape in (Shape.HINGE_UP, Shape.HINGE_DOWN)]
        factors.append(Factor(covariate, Shape.LINE))
    terms = [times(parent, factor) for factor in factors]
    return [*terms, parent] if parent else terms


def _ranked(
    terms: list[Term], steps: StepwiseFit, thresholds: Floats
) -> tuple[list[Term], list[Term]]:
    """The chosen terms, strongest first, and those that came closest to joining them."""
    order = np.argsort((thresholds - steps.squared_t).round(4), kind="stable")
    chosen = [terms[position] for position in order if steps.chosen[position]]
    others = [terms[position] for position in order if not steps.chosen[position]]
    return chosen, others[:_RUNNERS_UP]
