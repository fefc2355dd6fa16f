from agent_worker.lib import images
from agent_worker.sandbox.protocol import Command
from agent_worker.tools.base import Result, ShowOutput, Tool, ToolContext
from agent_worker.tools.output import bounded


class ViewImage(Tool):
    name = "view_image"
    description = f"Shows you an image file: {images.FORMATS}."
    properties = {"path": {"type": "string"}}
    parallel = True

    path: str

    def title(self) -> str:
        return self.path

    def run(self, context: ToolContext, show: ShowOutput) -> Result:
        size = images.MAX_BYTES + 1
        argv = ["head", "-c", str(size), "--", self.path]
        command = Command(argv, 10, context.cwd, keep=size, system=True)
        finished = context.sandbox.run(command, context.stop)
        if not finished.ok:
            return Result(bounded(finished, context) or f"{self.path} cannot be read.", "failed")
        if problem := images.problem_with(finished.head):
            return Result(f"{self.path} {problem}.", "failed")
        return Result(f"The image {self.path} is attached.", images=[finished.head])
