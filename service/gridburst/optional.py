"""The one list of optional capabilities. Deleting one's package removes it from the service.

Each has an `extension` module in its package, and a module of its name in `api`, `web` and `cli`.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

CAPABILITIES = ("plans", "market", "workloads")  # workloads need plans
INSTALLED = [
    each
    for each in CAPABILITIES
    if Path(__file__).with_name(each).joinpath("extension.py").exists()
]


def modules(pattern: str) -> list[ModuleType]:
    """Import a module of each installed capability. Its name fills the pattern's ``{}``."""
    return [import_module(pattern.format(name)) for name in INSTALLED]
