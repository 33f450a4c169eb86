"""The user's own module within whatever fgnn has put around it."""

from torch import nn

from fgnn.defenses.gnnguard import Guarded
from fgnn.defenses.gpr_gae import Purified
from fgnn.defenses.smoothing import Smoothed
from fgnn.models.adapter import unwrapped
from fgnn.models.pooled import encoder_of
from fgnn.models.prepared import unprepared
from fgnn.models.voting import Voting


def name_of(model: nn.Module) -> str:
    """That of the user's own class, whatever fgnn has put around it."""
    return type(encoder_of(unprepared(undefended(model)))).__name__


def undefended(model: nn.Module) -> nn.Module:
    module = unwrapped(model)
    while isinstance(module, Guarded | Purified | Smoothed | Voting):
        module = unwrapped(module.model)
    return module
