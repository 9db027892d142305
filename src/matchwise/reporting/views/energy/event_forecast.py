"""A forecast of events' reductions, alone or within the report of its study."""

from collections.abc import Callable

from matchwise.energy.response.forecast import Forecast
from matchwise.io.frames import Frame, to_polars
from matchwise.reporting.blocks import Block, Column, Headline, Plot, Table, View
from matchwise.reporting.numbers import number, percentage
from matchwise.reporting.tables.energy import of_loads

ASSUMPTION = (
    "Future events will be like this season's, and their reductions lie on a straight line in the "
    "day's mean temperature."
)
METHOD = (
    "For each hour into the event, events' reductions were regressed on the day's mean "
    "temperature. Forecasts' intervals count both the scatter of events about that line and the "
    "sampling error of homes."
)
_MOST_IN_HEADLINE = 3


def view(forecast: Forecast) -> View:
    return View(
        title="Demand-response forecast",
        blocks=[Headline(_headline(forecast)), *blocks(forecast)],
        findings=forecast.findings,
        assumptions=[ASSUMPTION],
        methods=METHOD,
        settings={"level": forecast.level},
        tables=of_loads(tables(forecast), forecast.level),
    )


def tables(forecast: Forecast) -> dict[str, Callable[[], Frame]]:
    return {"forecast": lambda: forecast.table, "forecast_hourly": lambda: forecast.hourly}


def blocks(forecast: Forecast) -> list[Block]:
    level = percentage(forecast.level)
    labels: dict[str, Column | str] = {"scenario": "Weather"}
    if to_polars(forecast.table)["type"].n_unique() > 1:
        labels["type"] = "Type"
    figures: dict[str, Column | str] = {
        "kw": Column("kW", ",.3f"),
        "kw_low": Column("Low", ",.3f"),
        "kw_high": Column("High", ",.3f"),
        "one_event_low": Column("One low", ",.3f"),
        "one_event_high": Column("One high", ",.3f"),
        "mw": Column("MW", ",.3f"),
    }
    note = (
        f"kW are for each home, and MW for all {forecast.homes:,}. Low to high is the {level} "
        "interval of the mean event in that weather; one low to one high, of a single event."
    )
    temperature = {"temperature": Column("Temp", ".1f")}
    caption = f"Each event's reduction against temperature. The band is the {level} interval."
    by_hour = labels | {"hour": "Hour"} | figures
    return [
        Table(forecast.table, labels | temperature | figures, note=note),
        Plot(forecast.plot, caption, "forecast"),
        Table(forecast.hourly, by_hour, "By hour into the event", report_only=True),
    ]


def _headline(forecast: Forecast) -> str:
    table = to_polars(forecast.table)
    if len(table) > _MOST_IN_HEADLINE or table["type"].n_unique() > 1:
        low, high = table["kw"].sort().gather([0, -1])
        return f"Forecast reductions run from {number(low, 3)} to {number(high, 3)} kW a home."
    figures = [f"{number(kw, 3)} kW for {name}" for name, kw in table["scenario", "kw"].rows()]
    return f"The forecast reduction for each home is {', '.join(figures)}."
