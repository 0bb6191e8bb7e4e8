"""Lets a user's file import its neighbours, as a script may, though another's folder has the same names.

Two experiments often each have a `model.py`. Python keeps one module a name, so only one user's folder is in
sight at a time, and the others' modules are set aside meanwhile.
"""

import os
import sys
import threading
from types import ModuleType

_lock = threading.Lock()
_in_sight: list[str] = []
_set_aside: dict[str, dict[str, ModuleType]] = {}


def enter_folder(folder: str) -> None:
    """Call it before any code from that folder runs. The path is absolute."""
    with _lock:
        if folder in _in_sight:
            return
        if _in_sight:
            _leave(_in_sight.pop())
        # One that the program itself has put on the path is not ours to take off it.
        if folder not in map(os.path.abspath, sys.path):
            sys.path.append(folder)
            sys.modules.update(_set_aside.pop(folder, {}))
            _in_sight.append(folder)


def own_module_path() -> list[str]:
    """`sys.path` without the user's folder, for a worker process, which enters folders by itself."""
    return [str(entry) for entry in sys.path if entry not in _in_sight]


def _leave(folder: str) -> None:
    if folder in sys.path:
        sys.path.remove(folder)
    loaded = dict(sys.modules)
    neighbours = {name for name, module in loaded.items() if "." not in name and _lies_in(module, folder)}
    names = [name for name in loaded if name.partition(".")[0] in neighbours]
    _set_aside[folder] = {name: sys.modules.pop(name) for name in names}


def _lies_in(module: object, folder: str) -> bool:
    # Through `vars`, since some libraries' modules answer any attribute by importing something.
    attributes = vars(module) if isinstance(module, ModuleType) else {}
    places = attributes.get("__path__") or [attributes.get("__file__")]
    return any(isinstance(place, str) and os.path.dirname(place) == folder for place in places)
