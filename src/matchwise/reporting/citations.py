"""The works that reports cite. `cite` names them in a text; `references` finds them there again."""

from typing import NamedTuple


class Work(NamedTuple):
    short: str
    full: str


WORKS = {
    "abadie2006": Work(
        "Abadie and Imbens 2006",
        "Abadie, A. and Imbens, G. W. (2006). Large sample properties of matching estimators for "
        "average treatment effects. Econometrica 74(1).",
    ),
    "abadie2011": Work(
        "Abadie and Imbens 2011",
        "Abadie, A. and Imbens, G. W. (2011). Bias-corrected matching estimators for average "
        "treatment effects. Journal of Business & Economic Statistics 29(1).",
    ),
    "lalonde1986": Work(
        "LaLonde 1986",
        "LaLonde, R. J. (1986). Evaluating the econometric evaluations of training programs with "
        "experimental data. American Economic Review 76(4).",
    ),
    "rosenbaum1983": Work(
        "Rosenbaum and Rubin 1983",
        "Rosenbaum, P. R. and Rubin, D. B. (1983). The central role of the propensity score in "
        "observational studies for causal effects. Biometrika 70(1).",
    ),
}


def cite(*keys: str) -> str:
    """Return "(Author 2006; Other 2011)" for keys of `WORKS`."""
    return f"({'; '.join(WORKS[key].short for key in keys)})"


def references(text: str) -> list[str]:
    """Return the full references of the works that `text` cites, in alphabetical order."""
    return sorted(
        work.full
        for work in WORKS.values()
        if any(f"{a}{work.short}{b}" in text for a in ("(", "; ") for b in ");")
    )
