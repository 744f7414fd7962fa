"""Ask the installed Triton what it really does for a GPU.

Each name loads on first use. Importing this package imports neither Triton nor torch, and starts no driver.

PYTEST_DONT_REWRITE: under `check` and `run` it is imported before pytest, which would otherwise warn of that.
"""

__version__ = "0.5.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tritoncompat._autotune.decorator import autotune as autotune
    from tritoncompat._autotune.winners.store import load_winners as load_winners
    from tritoncompat._autotune.winners.store import save_winners as save_winners
    from tritoncompat._capture.configs import Config as Config
    from tritoncompat._capture.launch_options import launch_options as launch_options
    from tritoncompat._descriptors import DescriptorProblem as DescriptorProblem
    from tritoncompat._descriptors import descriptor_problems as descriptor_problems
    from tritoncompat._descriptors import scratch_allocator as scratch_allocator
    from tritoncompat._descriptors import tensor_descriptor as tensor_descriptor
    from tritoncompat._model.cards import Gpu as Gpu
    from tritoncompat._model.results import Answer as Answer
    from tritoncompat._model.results import Compiled as Compiled
    from tritoncompat._model.results import PruneResult as PruneResult
    from tritoncompat._model.results import Resources as Resources
    from tritoncompat._model.results import Status as Status
    from tritoncompat._model.results import Verdict as Verdict
    from tritoncompat._model.targets import Limits as Limits
    from tritoncompat._model.targets import Target as Target
    from tritoncompat._model.tensors import TensorSpec as TensorSpec
    from tritoncompat._probes.answers import features as features
    from tritoncompat._probes.answers import override as override
    from tritoncompat._probes.answers import probe as probe
    from tritoncompat._probes.answers import require as require
    from tritoncompat._probes.answers import supports as supports
    from tritoncompat._probes.dtypes import fp8_dtype as fp8_dtype
    from tritoncompat._probes.dtypes import tl_dtype as tl_dtype
    from tritoncompat._probes.options import async_copy_enabled as async_copy_enabled
    from tritoncompat._probes.options import backend_options as backend_options
    from tritoncompat._probes.options import buffer_ops_enabled as buffer_ops_enabled
    from tritoncompat._probes.options import default_num_stages as default_num_stages
    from tritoncompat._probes.options import pointer_range as pointer_range
    from tritoncompat._probes.targets import current_target as current_target
    from tritoncompat._probes.targets import gpu as gpu
    from tritoncompat._probes.targets import limits as limits
    from tritoncompat._probes.version import triton_version as triton_version
    from tritoncompat._programs.takeover import install as install
    from tritoncompat._programs.takeover import uninstall as uninstall
    from tritoncompat._select.offline import compile as compile
    from tritoncompat._select.offline import fit as fit
    from tritoncompat._select.offline import prune as prune
    from tritoncompat._select.offline import resources as resources
    from tritoncompat._triton.errors import NothingFitsError as NothingFitsError
    from tritoncompat.errors import CompilerCrashError as CompilerCrashError
    from tritoncompat.errors import ConfigError as ConfigError
    from tritoncompat.errors import DescriptorError as DescriptorError
    from tritoncompat.errors import TargetError as TargetError
    from tritoncompat.errors import TritonCompatError as TritonCompatError
    from tritoncompat.errors import UnknownFeatureError as UnknownFeatureError
    from tritoncompat.errors import UnsupportedError as UnsupportedError

_MODULES = {
    "_descriptors": "DescriptorProblem descriptor_problems scratch_allocator tensor_descriptor",
    "_capture.configs": "Config",
    "_capture.launch_options": "launch_options",
    "_select.offline": "compile fit prune resources",
    "_model.cards": "Gpu",
    "_model.results": "Answer Compiled PruneResult Resources Status Verdict",
    "_model.targets": "Limits",
    "_model.tensors": "TensorSpec",
    "_probes.answers": "features override probe require supports",
    "_probes.dtypes": "fp8_dtype tl_dtype",
    "_probes.options": "async_copy_enabled backend_options buffer_ops_enabled default_num_stages pointer_range",
    "_probes.targets": "Target current_target gpu limits",
    "_probes.version": "triton_version",
    "_programs.takeover": "install uninstall",
    "_triton.errors": "NothingFitsError",
    "_autotune.decorator": "autotune",
    "_autotune.winners.store": "load_winners save_winners",
    "errors": (
        "CompilerCrashError ConfigError DescriptorError "
        "TargetError TritonCompatError UnknownFeatureError UnsupportedError"
    ),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

if not TYPE_CHECKING:  # a type checker reads the imports above, and so still finds a misspelt name
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name in ("kernels", "language", "optional"):
            return __import__(f"{__name__}.{name}", fromlist=["__all__"])
        if name not in _HOMES:
            raise AttributeError(f"module 'tritoncompat' has no attribute {name!r}")
        value = globals()[name] = getattr(__import__(f"{__name__}.{_HOMES[name]}", fromlist=[name]), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


del TYPE_CHECKING
