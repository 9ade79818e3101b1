"""Tunes reduction kernels, and runs them on the arrays of NumPy, PyTorch and CuPy."""

import importlib.util

from warpfold._errors import Error, FallbackWarning, InputError, NoKernelError
from warpfold._extract import extract
from warpfold._kernel import TunedKernel, tune_kernel
from warpfold._results import Choice, Exported, Tuned
from warpfold._tuning import export, lookup, tune
from warpfold._workload import Workload

# A checkout has no extension module, and scripts/warpfold runs the package from there. Nothing is
# left to import later, since a fork during an import leaves the child waiting for its lock.
if importlib.util.find_spec("warpfold._runtime"):
    from warpfold._bundle import Bundle, load
    from warpfold._runtime import Operator, __version__

__all__ = [
    "Bundle",
    "Choice",
    "Error",
    "Exported",
    "FallbackWarning",
    "InputError",
    "NoKernelError",
    "Operator",
    "Tuned",
    "TunedKernel",
    "Workload",
    "__version__",
    "export",
    "extract",
    "load",
    "lookup",
    "tune",
    "tune_kernel",
]
