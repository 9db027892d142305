"""An interval under weaker assumptions."""

from matchwise.effects.effect import Effect
from matchwise.io.frames import to_polars
from matchwise.reporting.numbers import percentage
from matchwise.reporting.plots.canvas import Canvas
from matchwise.reporting.plots.style import AFTER, GUIDE, TREATED


def curve(canvas: Canvas, effect: Effect) -> None:
    """The interval as its assumption on smoothness or hidden bias is weakened."""
    table = to_polars(effect.curve)
    is_honest = "lipschitz" in table.columns
    name = "lipschitz" if is_honest else "gamma"
    axes = canvas.subplots()
    label = f"{percentage(effect.level)} interval"
    assumed = table[name]
    axes.fill_between(
        assumed, table["lower"], table["upper"], color=AFTER, alpha=0.2, linewidth=0, label=label
    )
    axes.plot(assumed, table["estimate"], color=AFTER, label="Estimate")
    axes.axhline(0, color=GUIDE, linewidth=0.8)
    axes.axvline(effect.details[name], color=TREATED, linestyle="--", label="Assumed")
    axes.set_xlabel("Lipschitz constant" if is_honest else "Hidden bias in the odds (gamma)")
    axes.set_ylabel(f"Estimated effect on {canvas.label(effect.outcome)}")
    canvas.legend()
