"""The commands that work on a model, each as a whole process, on a small and a large one."""

from benchmarks.processes import penchant
from benchmarks.standard import NAME, SIZES
from benchmarks.tables import Table, run_tables

LINES = (  # Each finds what those before it leave.
    "--help",
    "create empty --categories a,b",
    f"inspect {NAME}",
    f"export {NAME} weights.json",
    f"import {NAME} weights.json",
    f"versions {NAME}",
    f"canary {NAME} 2 --share 0.1",
    f"canary {NAME} --stop",
    f"promote {NAME} 2",
    f"rollback {NAME}",
    f"alter {NAME} --add-category new",
    f"reset-log {NAME} --yes",
)


def every_command(folder, _, shapes):
    costs(folder / "warm-up", SIZES["10 thousand weights"])  # Compiles bytecode and kernels.
    found = [costs(folder / title, shape) for title, shape in shapes.items()]
    for line in LINES:
        yield f"`{line}`", *(figure for own in found for figure in own[line][:2])


def costs(folder, shape):
    shape.publish(folder / "models")
    return {line: penchant(folder, *line.split()) for line in LINES}


TABLES = [
    Table(
        "model commands",
        " | ".join(["command", *(f"seconds, {title} | MB" for title in SIZES)]),
        every_command,
        {"every command": SIZES},
    )
]

if __name__ == "__main__":
    run_tables(TABLES)
