"""Every matching method, by the name that the command line uses."""

from matchwise.methods.cardinality import Cardinality
from matchwise.methods.coarsened import Coarsened
from matchwise.methods.exact import Exact
from matchwise.methods.full import Full
from matchwise.methods.genetic import Genetic
from matchwise.methods.method import Method
from matchwise.methods.nearest import Nearest
from matchwise.methods.optimal import Optimal
from matchwise.methods.subclass import Subclass
from matchwise.methods.unmatched import Unmatched

METHODS: dict[str, type[Method]] = {
    "nearest": Nearest,
    "optimal": Optimal,
    "full": Full,
    "exact": Exact,
    "coarsened": Coarsened,
    "subclass": Subclass,
    "genetic": Genetic,
    "cardinality": Cardinality,
    "unmatched": Unmatched,
}
