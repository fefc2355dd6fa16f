"""The base of what the API takes and gives. Clients import it, so it does without Django."""

from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, ConfigDict, PlainSerializer

from agent_worker.lib import tuning

Amount = Annotated[Decimal, PlainSerializer(lambda cost: f"{cost:f}", return_type=str)]
"""Money, which is written as text and with no exponent."""


class Schema(BaseModel):
    """Its fields' docstrings describe them in the API's reference.

    It is built when it is first used, since a command imports a hundred and uses a few.
    """

    model_config = ConfigDict(defer_build=True, use_attribute_docstrings=tuning.describes_api)
