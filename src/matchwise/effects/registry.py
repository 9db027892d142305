"""Every inference, under the name that the command line gives it."""

from matchwise.effects.abadie_imbens import AbadieImbens
from matchwise.effects.clustered import Clustered
from matchwise.effects.inference import Inference
from matchwise.effects.robust import Robust
from matchwise.effects.stratified import Stratified

INFERENCES: dict[str, type[Inference]] = {
    "robust": Robust,
    "abadie-imbens": AbadieImbens,
    "clustered": Clustered,
    "stratified": Stratified,
}
