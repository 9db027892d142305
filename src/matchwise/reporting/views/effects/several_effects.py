"""Several effects as tables that fit a terminal: one for each measure, or for each outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from matchwise.effects.effect import Effect
from matchwise.effects.pooling import PooledEffect
from matchwise.effects.several import effect_table
from matchwise.reporting import effect_words as words
from matchwise.reporting.blocks import Block, Column, Table
from matchwise.reporting.numbers import p_value, percentage

_Row = dict[str, object]


def effect_tables(
    effects: Sequence[Effect], note: str, overall: Mapping[str, Effect] | None = None
) -> list[Block]:
    """With subgroups, each outcome's ``overall`` effect ends its table."""
    rows: dict[str, list[_Row]] = {}
    for effect, figures in zip(effects, effect_table(effects).to_dicts(), strict=True):
        name = effect.subgroup or words.event_name(effect)
        row = _row(effect, f"{effect.by}: {name}" if "by" in figures else name)
        if "p_holm" in figures:
            row["Holm p"] = p_value(figures["p_holm"])
        rows.setdefault(_title(effect, by_outcome=bool(overall)), []).append(row)
    for effect in (overall or {}).values():
        rows.setdefault(_title(effect, by_outcome=True), []).append(_row(effect, "(overall)"))
    first_heading = "Subgroup" if overall else "Outcome"
    tables = [_table(title, own, first_heading) for title, own in rows.items()]
    if any("counts" in effect.tables for effect in effects):
        whose = ""
        if words.has_outside_matches(effects):
            whose = " A subgroup's counts include its matches, some of which lie outside it."
        note = f"Treated and Controls are events/units, as observed.{whose} {note}"
    shares = [each.missing_information for each in effects if isinstance(each, PooledEffect)]
    if any(share > 0 for share in shares):
        most = max(share for share in shares if share > 0)
        note += f" The fraction of missing information is at most {most:.0%}."
    return [*tables[:-1], replace(tables[-1], note=note)]


def _title(effect: Effect, by_outcome: bool) -> str:
    title = words.scale_name(effect).capitalize()
    if title == "Difference":
        title = "Difference in means"
    if by_outcome:
        title += f" for {words.event_name(effect)}"
    if effect.horizon is not None:
        title += f" within {words.time_span(effect, effect.horizon)}"
    unit = words.unit_name(effect)
    return f"{title}, {unit}" if unit else title


def _row(effect: Effect, name: str) -> _Row:
    row: _Row = {"name": name}
    if "counts" in effect.tables:
        observed = effect.observed
        for group, heading in (("treated", "Treated"), ("control", "Controls")):
            row[heading] = f"{observed[f'{group}_events']:.0f}/{observed[f'{group}_units']:.0f}"
    else:
        row["Units"] = f"{effect.units:,}"
    row["Estimate"] = words.amount(effect, effect.estimate)
    row[f"{percentage(effect.level)} interval"] = words.interval(effect)
    row["p"] = p_value(effect.p_value)
    return row


def _table(title: str, rows: Sequence[_Row], first_heading: str) -> Table:
    names = dict.fromkeys(name for row in rows for name in row)
    data = {name: [row.get(name) for row in rows] for name in names}
    columns: dict[str, Column | str] = {name: Column(name, str) for name in names}
    columns["name"] = first_heading
    return Table(data, columns, title)
