"""How much of the host one sandbox may use."""

from dataclasses import dataclass

MB = 1024**2
CPU_PERIOD = 100_000
"""The period of the CPU quota in microseconds, which is also the kernel's default."""
USUAL_CPU_WEIGHT, LOW_CPU_WEIGHT = 100, 2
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
    """The most processes and threads."""
    disk_mb: int = 20480
    cpu_weight: int = USUAL_CPU_WEIGHT
    """Its claim on a busy core, against that of other sandboxes and programs."""

    @property
    def memory_bytes(self) -> int:
        return self.memory_mb * MB

    @property
    def cpu_shares(self) -> int:
        """Returns the weight in the unit of cgroup v1 and of container engines."""
        return 1024 * self.cpu_weight // USUAL_CPU_WEIGHT

    @property
    def tmp_mb(self) -> int:
        """Returns the size of /tmp and /dev/shm, whose files count as memory and outlast a kill."""
        return min(2048, self.memory_mb // 4)

    def __str__(self) -> str:
        return (
            f"{self.memory_mb} MB of memory, {self.cpus:g} CPUs, {self.processes} processes, "
            f"{self.disk_mb} MB of disk"
        )

    def explanations(self) -> dict[bytes, str]:
        """Returns the model's explanation of each limit, by the name that the guest reports."""
        return {
            b"memory": (
                f"The sandbox reached its memory limit of {self.memory_mb} MB or its host ran out, "
                "and its largest process was killed. Use less at once, such as fewer parallel jobs."
            ),
            b"tmp": (
                f"/tmp or /dev/shm is full. Each holds {self.tmp_mb} MB, as part of the sandbox's "
                f"memory limit of {self.memory_mb} MB. Put large files in the home folder, and "
                "point TMPDIR there."
            ),
            b"processes": (
                f"The sandbox is at or near its limit of {self.processes} processes and threads, "
                "past which none can start. End some, or run fewer at once."
            ),
            b"disk": (
                f"The sandbox passed its disk limit of {self.disk_mb} MB, and its processes were "
                "killed. Delete files before writing more."
            ),
            b"host disk": (
                "The disk of the sandbox's host is nearly full, and the sandbox's processes were "
                "killed as they wrote to it. Delete files before writing more."
            ),
        }

    def explain_kill(self) -> str:
        """Says why a sandbox whose first process was killed is lost."""
        return (
            f"it was killed, as happens at its memory limit of {self.memory_mb} MB or when its "
            "host runs out of memory"
        )
