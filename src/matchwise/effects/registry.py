"""Every inference, under the name that the command line gives it."""

from matchwise.effects.abadie_imbens import AbadieImbens
from matchwise.effects.clustered import Clustered
from matchwise.effects.efficient import Efficient
from matchwise.effects.honest import Honest
from matchwise.effects.inference import Inference
from matchwise.effects.lin import Lin
from matchwise.effects.post_matching import Regression
from matchwise.effects.robust import Robust
from matchwise.effects.rosenbaum import Rosenbaum
from matchwise.effects.score_bootstrap import ScoreBootstrap
from matchwise.effects.set_bootstrap import Bootstrap
from matchwise.effects.stratified import Stratified
from matchwise.effects.wild_bootstrap import WildBootstrap

INFERENCES: dict[str, type[Inference]] = {
    "robust": Robust,
    "abadie-imbens": AbadieImbens,
    "clustered": Clustered,
    "stratified": Stratified,
    "efficient": Efficient,
    "wild-bootstrap": WildBootstrap,
    "score-bootstrap": ScoreBootstrap,
    "bootstrap": Bootstrap,
    "regression": Regression,
    "lin": Lin,
    "honest": Honest,
    "rosenbaum": Rosenbaum,
}
