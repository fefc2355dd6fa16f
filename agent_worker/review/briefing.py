"""Tells a reviewing model the repository's instructions as they stand on the base branch."""

from dataclasses import replace

from agent_worker.prompt.briefing import Briefing
from agent_worker.prompt.project import Project
from agent_worker.rules import Rules


class BaseBriefing(Briefing):
    """The workspace has the change's version of them, which would let it instruct its reviewer."""

    on_base = Project()

    def use_base(self, project: Project, commit: str) -> None:
        source = (
            "These come from the base branch. Read any other instruction file with "
            f"`git show {commit}:PATH`, since the one in the workspace is part of the change."
        )
        text = f"{source}\n\n{project.agents_md}" if project.agents_md else ""
        files = [each for each in project.files if each.state != "skill"]
        self.on_base = Project(agents_md=text, files=files)

    def _read_project(self, rules: Rules) -> Project:
        here = super()._read_project(rules)
        return replace(self.on_base, programs=here.programs, folder_exists=here.folder_exists)
