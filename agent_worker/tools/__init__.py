"""The tools that the model can call, one module each."""

from agent_worker.tools.apply_patch import ApplyPatch
from agent_worker.tools.base import Result, Surroundings, Toolbox
from agent_worker.tools.shell import Shell
from agent_worker.tools.update_plan import UpdatePlan

__all__ = ["TOOLS", "Result", "Surroundings", "Toolbox"]

# The order is part of the cached prompt.
TOOLS = (Shell, ApplyPatch, UpdatePlan)
