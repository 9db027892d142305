"""The columns beyond the covariates that Table 1 shows, and whose moments are gathered too."""

import numpy as np

from matchwise.data.covariates import Variable, category
from matchwise.data.sample import Sample

_MOST_LEVELS = 30


def further_terms(sample: Sample, exact: tuple[str, ...]) -> list[Variable]:
    """The columns behind a formula's terms, and the ``exact`` ones, as numbers without gaps.

    Every part of a pool gives the same terms, since the treated alone decide which there are.
    """
    covariates = sample.covariates
    known = {*(each.name for each in covariates.variables), *covariates.constants}
    columns = sample.reader()
    terms = []
    for name in dict.fromkeys([*covariates.sources, *exact]):
        series = columns.series(name)
        if series.name in known or series.dtype.is_nested():
            continue
        is_label = name not in covariates.sources and not series.dtype.is_numeric()
        whole = category(series) if is_label else columns.variable(name)
        values = whole.values[sample.rows]
        is_known = np.isfinite(values)
        if whole.kind != "category":
            parts = [np.where(is_known, values, 0), ~is_known]
        else:
            codes, first = np.unique(values[sample.treated_rows], return_index=True)
            in_order = codes[np.argsort(first)] if len(codes) <= _MOST_LEVELS else ()
            parts = [values == code for code in in_order]
        terms += [Variable(f"{name} {n}", part.astype(float)) for n, part in enumerate(parts)]
    return terms
