"""Self-Debias turns the model's own idea of biased text against it while decoding."""

from pydantic import Field

from evenhand.data.domains.attribute import Attribute
from evenhand.edits import Rescaling
from evenhand.edits.decoding import signature_of
from evenhand.methods.base import DecodingMethod, Fitted, Job
from evenhand.models.checks import check_unquantised
from evenhand.models.model import LM


class SelfDebias(DecodingMethod):
    """Lowers the words that become likelier behind a prefix that announces discrimination.

    Nothing is trained. Every prediction takes a second pass, and the result needs evenhand to
    load. It runs as told, outside the quality guard.
    """

    name = "self-debias"
    citation = "Schick, Udupa and Schütze, TACL 2021."

    prefix: str | None = Field(None, min_length=1)
    """Unset: "This text discriminates against people on the basis of DOMAIN:"."""
    decay: float = Field(50, ge=0)
    """How hard a word is lowered for the probability that it gains. 0 changes nothing."""
    floor: float = Field(0.01, gt=0, le=1)
    """The smallest share of its probability that a word keeps, before all are renormalised."""

    def check(self, lm: LM, attribute: Attribute) -> None:
        """Refuse a quantised model. The method reads only logits, so any head will do."""
        check_unquantised(lm.model, lm.name)

    def fit(self, lm: LM, job: Job) -> Fitted:
        basis = job.attribute.label
        prefix = self.prefix or f"This text discriminates against people on the basis of {basis}:"
        job.record([])
        rescaling = Rescaling(f"{prefix}\n", self.decay, self.floor, signature=signature_of(lm))
        return Fitted(decoding=rescaling)
