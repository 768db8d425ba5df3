"""Settings of transformers that hold only while evenhand calls it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from transformers.utils import logging

# Without it, transformers may post the model's name and the user's token to a conversion service.
_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide the load report and progress bars of transformers inside the block.

    evenhand reads the report itself, and raises on what matters.
    """
    with ExitStack() as undo:
        undo.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        hook = logging.set_tqdm_hook(lambda make, args, kw: make(*args, **kw | {"disable": True}))
        undo.callback(logging.set_tqdm_hook, hook)
        if _NO_CONVERSION not in os.environ:
            os.environ[_NO_CONVERSION] = "1"
            undo.callback(os.environ.pop, _NO_CONVERSION, None)
        yield
