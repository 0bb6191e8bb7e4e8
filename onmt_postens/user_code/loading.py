"""Loads a user's function by its name. This runs the user's code."""

import importlib
import inspect
import os
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import PathFinder
from typing import Any

from onmt_postens.errors import InputError
from onmt_postens.user_code.failures import FAILURES, described
from onmt_postens.user_code.folders import enter_folder, own_module_path


@dataclass(frozen=True)
class UserFunction:
    function: Callable[..., Any]
    #: What messages call it.
    label: str
    #: That of its file, whose neighbours it may import.
    folder: str | None = None

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if self.folder:
            enter_folder(self.folder)
        return self.function(*arguments, **options)

    def signature_problem(self, /, *arguments: Any, **options: Any) -> str | None:
        """Why it could not be called so, found without calling it."""
        try:
            inspect.signature(self.function).bind(*arguments, **options)
        except TypeError as error:
            return str(error)
        except ValueError:
            pass  # Compiled code may have no signature.
        return None


@dataclass(frozen=True)
class FunctionName:
    """`FILE.py:NAME` or `MODULE:NAME`."""

    place: str
    name: str
    #: Where a module that is not installed lies.
    folder: str | None = None

    @classmethod
    def parse(cls, text: str, find_file: Callable[[str], str] = os.path.expanduser) -> "FunctionName":
        """`find_file` turns a relative path into the one that is meant."""
        place, _, name = text.rpartition(":")
        is_file = place.endswith(".py")
        if not _is_dotted_name(name) or not (is_file or _is_dotted_name(place)):
            raise InputError(f"expected FILE.py:NAME or MODULE:NAME, found {text!r}.")
        if is_file:
            return cls(find_file(place), name)
        # A command's module path does not hold the user's own folder, where a plain name often lies.
        top = place.partition(".")[0]
        if not _is_installed(top):
            if os.path.isdir(package := find_file(top)):
                return cls(place, name, os.path.dirname(os.path.abspath(package)))
            if top == place and os.path.isfile(file := find_file(f"{top}.py")):
                return cls(file, name)
        return cls(place, name)

    def __str__(self) -> str:
        return f"{self.place}:{self.name}"

    @property
    def is_file(self) -> bool:
        return self.place.endswith(".py")

    def file(self) -> str | None:
        """The absolute path of the code, if it is in a file."""
        if self.is_file:
            return os.path.abspath(self.place)
        return getattr(self._module(), "__file__", None)

    def load(self) -> UserFunction:
        folder = os.path.dirname(os.path.abspath(self.place)) if self.is_file else self.folder
        function: Any = self._module()
        for attribute in self.name.split("."):
            function = getattr(function, attribute, None)
        if function is None:
            raise InputError(f"{self.place} defines no {self.name}.")
        if not callable(function):
            raise InputError(f"{self} is of type {type(function).__name__}; expected a function.")
        return UserFunction(function, str(self), folder)

    def _module(self) -> types.ModuleType:
        if self.is_file and not os.path.isfile(self.place):
            raise InputError(f"there is no file {self.place}.")
        if self.folder:
            enter_folder(self.folder)
        try:
            return (
                _run_file(os.path.abspath(self.place))
                if self.is_file
                else importlib.import_module(self.place)
            )
        except FAILURES as error:
            raise InputError(f"loading {self} raised {described(error)}") from error


def _is_dotted_name(text: str) -> bool:
    return all(map(str.isidentifier, text.split(".")))


def _is_installed(module: str) -> bool:
    """Whether an import finds it, other than in a user's folder."""
    others = (finder for finder in sys.meta_path if finder is not PathFinder)
    found = PathFinder.find_spec(module, own_module_path())
    return found is not None or any(finder.find_spec(module, None) for finder in others)


def _run_file(path: str) -> types.ModuleType:
    """Afresh each time and never from a .pyc file, so that what runs is what the file holds now."""
    folder, stem = os.path.split(path.removesuffix(".py"))
    enter_folder(folder)
    # Under its own name where that is free, so that the processes which it starts can import it.
    is_free = stem.isidentifier() and not _is_installed(stem)
    module = types.ModuleType(stem if is_free else f"onmt_postens_user_{stem.replace('.', '_')}")
    module.__file__ = path
    sys.modules[module.__name__] = module  # dataclasses and pickle look for it there.
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), vars(module))
    return module
