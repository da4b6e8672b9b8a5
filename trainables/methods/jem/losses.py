"""Generative losses: what f loses, given its values on a batch of data and on a batch of samples."""

from collections.abc import Callable
from functools import partial
from inspect import signature

from torch import Tensor

from trainables.errors import InputError
from trainables.methods.density import bounded
from trainables.settings import Jem
from trainables.settings.references import imported

GenerativeLoss = Callable[[Tensor, Tensor], Tensor | tuple[Tensor, dict[str, Tensor]]]  # perhaps with signals


def likelihood(logp_data: Tensor, logp_samples: Tensor) -> Tensor:
    """Its gradient is that of the data's negative log-likelihood, as far as the samples are the model's."""
    return logp_samples.mean() - logp_data.mean()


BUILT_IN = {"likelihood": likelihood, "bounded": bounded}


def generative_loss(settings: Jem) -> GenerativeLoss:
    """It gets those of the model's options that it names as arguments."""
    loss = BUILT_IN.get(settings.generative_loss) or imported(settings.generative_loss)
    try:
        arguments = signature(loss)
        options = {name: value for name, value in settings.options.items() if name in arguments.parameters}
        arguments.bind("logp_data", "logp_samples", **options)
    except TypeError as error:
        raise InputError(
            f"The generative loss {settings.generative_loss} must be a function of logp_data and logp_samples, "
            f"and perhaps of the model's options ({error})."
        ) from None
    return partial(loss, **options)
