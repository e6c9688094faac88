"""Imports a user's files, alike in every process of a run."""

import importlib
import importlib.machinery
import importlib.util
import random
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

SEEDERS: dict[str, Callable[[Any], object]] = {
    "torch": lambda module: module.default_generator.manual_seed(0),
    "numpy.random": lambda module: module.seed(0),
}


class SeedOnImport:
    """Gives a module that a file builds the same weights in the recorder and in each worker."""

    def find_spec(self, name: str, path: Any, target: object = None) -> Any:
        spec: Any = (
            importlib.machinery.PathFinder.find_spec(name, path) if name in SEEDERS else None
        )
        if spec and spec.loader:
            run = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (run(module), SEEDERS[name](module))
        return spec


write_bytecode = importlib.machinery.SourceFileLoader.set_data


def write_settled(loader: Any, *arguments: Any, **keywords: Any) -> None:
    """Bytecode is trusted by whole seconds, so that of a file just saved could hide the next edit.
    That of other files saves compiling each library at each start of a worker."""
    if time.time() - Path(loader.path).stat().st_mtime > 2:
        write_bytecode(loader, *arguments, **keywords)


def import_file(path: Path, source: Any = None) -> ModuleType:
    """Imports it with its folder first on the path, and as part of its package, if it has one."""
    root = path.parent
    parts: list[str] = []
    while (root / "__init__.py").exists() and root.name.isidentifier():
        parts.insert(0, root.name)
        root = root.parent
    sys.path[:0] = [str(path.parent), str(root)]
    sys.argv = [str(path)]
    importlib.machinery.SourceFileLoader.set_data = write_settled  # type: ignore[assignment,method-assign]
    name = ".".join([*parts, path.stem])
    if name in sys.modules:
        name = f"_opsieve_{name}"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, loader))
    module.__file__ = str(path)
    sys.modules[name] = module
    exec(compile(source or path.read_bytes(), path, "exec"), module.__dict__)
    return module


def load(file: str, form: str, spec: str) -> None:
    """Registers the references of `spec` and the kernels of `file`. Either may be empty."""
    random.seed(0)
    sys.meta_path.insert(0, SeedOnImport())
    if form in ("problem", "definition"):
        module = importlib.import_module(f"opsieve._formats.{form}")
        module.load(Path(spec), Path(file) if file else None)
    else:
        import_file(Path(file or spec))


def is_library(filename: str) -> bool:
    """Whether the file is opsieve's own or PyTorch's."""
    folders = [
        Path(each.__file__ or "").parent
        for name in ("opsieve", "torch")
        if (each := sys.modules.get(name))
    ]
    return any(filename.startswith(f"{folder}/") for folder in folders)


def describe(error: BaseException, path: str) -> str:
    """The exception, and the last line of the user's file that it passed through."""
    text = "".join(traceback.format_exception_only(error)).strip()
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if f.filename == path] or [
        f for f in frames if not is_library(f.filename)
    ]
    return f"{Path(own[-1].filename).name}:{own[-1].lineno}: {text}" if own else text


def describe_load(error: BaseException, path: str) -> str:
    advice = f"\nThis is {sys.executable}; name another Python with --python."
    return describe(error, path) + advice * isinstance(error, ImportError)
