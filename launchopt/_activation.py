"""Installs the hooks as soon as the program has imported pyopencl, and no sooner."""

import os
import sys
from importlib.machinery import ModuleSpec
lazy from types import ModuleType


class _Switch:
    on = False
    late = False  # pyopencl came first, so the program may hold its stock classes


switch = _Switch()


def _install() -> None:
    from .runtime import hooks

    hooks.install()
    if request := os.environ.get("LAUNCHOPT_RECORD"):
        from .offline import capture

        capture.install(request)


class _Watcher:
    searching = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "pyopencl" or self.searching:
            return None
        from importlib.util import find_spec

        self.searching = True
        try:
            spec = find_spec(name)
        finally:
            self.searching = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_install(module: ModuleType) -> None:
                execute(module)
                _install()

            spec.loader.exec_module = execute_and_install  # type: ignore[method-assign]
        return spec


def watch_for_pyopencl() -> None:
    if "pyopencl" in sys.modules:
        switch.late = True
        _install()
    else:
        sys.meta_path.insert(0, _Watcher())
