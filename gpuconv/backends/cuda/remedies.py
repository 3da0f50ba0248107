"""What to install when CUDA does not work: the driver and the cards decide which extra can serve."""

import shlex
import sys
from collections.abc import Iterable

from gpuconv.model.text import install_command

OLDEST_FOR_CUDA_13 = (7, 5)  # a compute capability


def extra_for(driver_version: int, capabilities: Iterable[tuple[int, int]]) -> str:
    """Return the extra that serves all of these cards. CUDA 12 runs on any newer driver."""
    is_new = driver_version >= 13_000 and all(capability >= OLDEST_FOR_CUDA_13 for capability in capabilities)
    return "cuda13" if is_new else "cuda12"


def installation_advice(driver_version: int, capabilities: list[tuple[int, int]]) -> str:
    """Return a sentence, without its full stop, that says what to install."""
    if driver_version < 12_000:
        return (
            "Install an NVIDIA driver (525 or later), then gpuconv's cuda12 extra. "
            "The cuda13 extra needs driver 580 or later and a card of compute capability 7.5 or more"
        )
    extra = extra_for(driver_version, capabilities)
    need = "This driver needs"
    if extra != extra_for(driver_version, []):
        need = "CUDA 13 cannot compile for compute capability {}.{}, so this machine needs".format(*min(capabilities))
    commands = install_command(extra)
    other_build = "cupy-cuda12x" if extra == "cuda13" else "cupy-cuda13x"
    if _is_installed(other_build):  # the two builds have the same files
        commands = f"{shlex.quote(sys.executable)} -m pip uninstall {other_build}, and then {commands}"
    return f"{need} gpuconv's {extra} extra: run {commands}"


def _is_installed(distribution: str) -> bool:
    from importlib import metadata  # slow to import

    return any(True for _ in metadata.distributions(name=distribution))
