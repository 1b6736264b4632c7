"""Compiles the kernels when the package is built."""

import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KERNELS = "weald.kernels"


class KernelBuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sys.path.insert(0, str(Path(self.root, "src")))
        from weald.jit.checkout import Checkout, build
        from weald.jit.native import BUILT_FOLDER
        from weald.jit.platforms import TARGETS, host_target

        if version == "editable":  # It compiles a kernel again whenever that is changed.
            build_data["dependencies"] += [each for each in self.metadata.build.requires if "numba" in each]
            Checkout(KERNELS).built(host_target())
        else:
            self._folder = tempfile.TemporaryDirectory()
            build(KERNELS, TARGETS, Path(self._folder.name))
            build_data["force_include"][self._folder.name] = f"{KERNELS.replace('.', '/')}/{BUILT_FOLDER}"
