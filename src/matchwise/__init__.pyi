from . import datasets as datasets
from . import energy as energy
from .diagnostics.balance import Balance as Balance
from .diagnostics.balance import balance as balance
from .diagnostics.compare import Comparison as Comparison
from .diagnostics.compare import compare as compare
from .diagnostics.frontier import Frontier as Frontier
from .diagnostics.frontier import frontier as frontier
from .distances.propensity import Propensity as Propensity
from .distances.supplied import DistanceMatrix as DistanceMatrix
from .distances.supplied import WeightMatrix as WeightMatrix
from .effects.effect import Effect as Effect
from .effects.estimate import estimate as estimate
from .errors import MatchwiseError as MatchwiseError
from .findings import Finding as Finding
from .methods.caliper import Caliper as Caliper
from .methods.design import Design as Design
from .methods.match import match as match
from .methods.nearest import Nearest as Nearest
from .methods.trimming import Trim as Trim
from .methods.unmatched import Unmatched as Unmatched
from .reporting.export import export as export
from .reporting.report import report as report
from .tables.reader import read as read

__version__: str
