"""How much of the host one sandbox may use."""

from dataclasses import dataclass

MB = 1024**2
SAMPLED_DISK = (
    "Disk has no quota. Use is measured as free space falls and commands are then killed, so a "
    "fast writer can overshoot."
)
SAMPLED_MEMORY = (
    "Memory is not capped by the kernel. It is measured four times a second and the largest "
    "process is then killed, so a burst can overshoot."
)


@dataclass(frozen=True)
class Limits:
    memory_mb: int = 8192
    cpus: float = 4
    processes: int = 4096
    """Threads count too."""
    disk_mb: int = 20480

    def __str__(self) -> str:
        return (
            f"{self.memory_mb} MB of memory, {self.cpus:g} CPUs, {self.processes} processes, "
            f"{self.disk_mb} MB of disk"
        )

    def explanations(self) -> dict[bytes, str]:
        """For the model, by the name that the guest reports."""
        return {
            b"memory": (
                f"The sandbox reached its memory limit of {self.memory_mb} MB, and its largest "
                "process was killed. Use less at once, such as fewer parallel jobs."
            ),
            b"processes": (
                f"The sandbox is at or near its limit of {self.processes} processes and threads, "
                "past which none can start. End some, or run fewer at once."
            ),
            b"disk": (
                f"The sandbox passed its disk limit of {self.disk_mb} MB, and its processes were "
                "killed. Delete files before writing more."
            ),
        }
