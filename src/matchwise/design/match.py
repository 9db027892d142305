"""The entry point to every matching method."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, overload

from matchwise.data.covariates import name_list
from matchwise.data.imputations import find_imputations
from matchwise.data.sample import Sample, read_sample
from matchwise.design.design import Design
from matchwise.design.estimand import TARGET_ARMS, Estimand
from matchwise.design.imputed import ImputedDesign, match_imputations
from matchwise.design.keywords import explaining_keywords
from matchwise.design.match_steps import match_sample
from matchwise.design.matching.nearest import Nearest
from matchwise.design.method import Method
from matchwise.design.pools.opening import Files
from matchwise.design.pools.scope import stays_in_files
from matchwise.design.trimming import Rule, Trim
from matchwise.errors import MatchwiseError
from matchwise.io.frames import Frame, as_frame
from matchwise.io.options import ReadOptions
from matchwise.io.reader import check_options, read_all
from matchwise.options import require_choice
from matchwise.runtime.cluster import Client


@overload
def match(
    data: Frame,
    treatment: str,
    covariates: str | Sequence[str],
    *,
    imputation: None = None,
    **options: Any,
) -> Design: ...
@overload
def match(
    data: Frame, treatment: str, covariates: str | Sequence[str], *, imputation: str, **options: Any
) -> ImputedDesign: ...
@explaining_keywords  # type: ignore[misc]
def match(
    data: Frame,
    treatment: str,
    covariates: str | Sequence[str],
    *,
    method: Method | None = None,
    estimand: Estimand = "ATT",
    treated: object = None,
    control: object = None,
    id: str | Sequence[str] | None = None,
    seed: int = 0,
    trim: Rule | Trim | None = None,
    weights: str | None = None,
    cluster: str | Literal[False] | None = None,
    whole_clusters: bool = False,
    missing: Literal["error", "drop", "indicator"] = "error",
    imputation: str | None = None,
    in_memory: bool | None = None,
    client: Client = None,
    reading: ReadOptions | None = None,
) -> Design | ImputedDesign:
    """Find comparable units in the two groups. No outcome is read.

    Parameters
    ----------
    data
        A pandas, polars or Arrow table with one row for each unit; or a file, folder or pattern
        such as ``"claims/*.parquet"``, which may be larger than memory.
    treatment
        The column that tells treated units from controls, or a condition that the treated meet,
        such as ``"visits >= 1"`` or ``"arm == 'A'"``.
    covariates
        Columns measured before treatment, or a formula such as ``"age + I(age**2) + C(region)"``.
    method
        By default ``Nearest()``: the closest unit by Mahalanobis distance, with replacement.
    estimand
        The effect on the treated (``"ATT"``), on the controls (``"ATC"``) or on all (``"ATE"``).
        With inverse probability weighting, also on those who might have been either (``"ATO"``).
    treated
        The treatment's value for treated units, or a list of them, unless it is 0/1 or boolean.
    control
        The value for controls, or a list, if the treatment has more than two. Rows with any other
        value are left out.
    id
        The column that names units in results; several columns for repeated observations.
    seed
        Governs every random choice, and ties that covariates cannot break.
    trim
        First drop units by score: ``"common"``, ``"crump"``, bounds, or a ``Trim``.
    weights
        A column of sampling weights.
    cluster
        A column such as school, whose units were sampled or treated together. Every estimate's
        errors are clustered on it. By default it is the first of several id columns, and
        ``False`` says that the rows are independent.
    whole_clusters
        Match the clusters themselves, on their own covariates and their members' means. Each must
        be all treated or all controls. The effect is still that on units.
    missing
        ``"drop"`` leaves out rows with a gap in a column in use, and records them.
        ``"indicator"`` keeps those with gaps in covariates, and matches on what is missing too.
    imputation
        For multiply imputed data in long form, the column that numbers the imputations, such as
        ``".imp"``. Units are matched within each, and balance and effects are pooled.
    in_memory
        For files: whether to read them whole, or to leave the pool in them and hold only the
        controls that the design needs. By default it is left if it has over 100 million values.
    client
        For files: a Dask client, or a scheduler's address, on whose workers to read and search.
    reading
        For files: how to read them, as in ``ReadOptions(na_values=["-999"])``.

    Returns
    -------
    Design or ImputedDesign
        A weight for each row, who matched whom, who was dropped, and findings. With
        ``imputation``, such a design for each imputation.

    Examples
    --------
    >>> import matchwise as mw
    >>> data = mw.datasets.lalonde("nsw")
    >>> design = mw.match(data, "treat", ["age", "education", "re75"])
    >>> design.estimand, design.targets_kept
    ('ATT', 185)
    >>> mw.match(data, "education >= 12", "age + re74", method=mw.Optimal()).targets_kept
    97
    """
    method = checked_method(method)
    of_sample: dict[str, Any] = {
        "treatment": treatment,
        "covariates": covariates,
        "treated": treated,
        "control": control,
        "weights": weights,
        "cluster": cluster,
        "whole_clusters": whole_clusters,
        "missing": missing,
        "also_needed": method.columns,
    }
    files = Files.named_by(data, reading)
    if files is None:
        _refuse_for_frames(client=client, in_memory=in_memory, reading=reading)
    else:
        require_choice("estimand", estimand, TARGET_ARMS)
        check_options(files.options, *files.paths)
        of_design = {"estimand": estimand, "trim": trim, "imputation": imputation}
        of_machine = {"client": client, "in_memory": in_memory}
        if stays_in_files(files, method, of_sample | of_design | of_machine):
            from matchwise.design.pools.match import match_files

            return match_files(files, method, seed, client, of_sample | {"id": id})
        data = read_all(files.paths, files.options)
    read: Callable[..., Sample] = partial(read_sample, **of_sample)
    assign = partial(match_sample, method=method, estimand=estimand, seed=seed, trim=trim)
    if imputation is None:
        return assign(read(data, id=id))
    imputations = find_imputations(as_frame(data), imputation, name_list(id, "id"))
    ids = imputations.id_columns or None
    return match_imputations(imputations, partial(read, id=ids), assign)


def _refuse_for_frames(**options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise MatchwiseError(
                f"{name}= applies to files, but the data is a table in memory. Give the path of "
                "its files, or remove that option."
            )


def checked_method(method: object) -> Method:
    if method is None:
        return Nearest()
    if not isinstance(method, Method):
        raise MatchwiseError(
            f"method should be a method object such as matchwise.Nearest() or "
            f"matchwise.Optimal(neighbors=2), not {method!r}."
        )
    return method
