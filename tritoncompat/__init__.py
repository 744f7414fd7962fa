"""Ask the installed Triton what it really does for a GPU.

Each name loads on first use. Importing this package imports neither Triton nor torch, and starts no driver.

PYTEST_DONT_REWRITE: under `check` and `run` it is imported before pytest, which would otherwise warn of that.
"""

__version__ = "0.6.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tritoncompat._autotune.decorator import autotune as autotune
    from tritoncompat._autotune.winners.store import load_winners as load_winners
    from tritoncompat._autotune.winners.store import save_winners as save_winners
    from tritoncompat._install.takeover import install as install
    from tritoncompat._install.takeover import uninstall as uninstall
    from tritoncompat._prune.offline import compile as compile
    from tritoncompat._prune.offline import fit as fit
    from tritoncompat._prune.offline import prune as prune
    from tritoncompat._prune.offline import resources as resources
    from tritoncompat._shim.host.configs import Config as Config
    from tritoncompat._shim.host.descriptors import DescriptorProblem as DescriptorProblem
    from tritoncompat._shim.host.descriptors import descriptor_problems as descriptor_problems
    from tritoncompat._shim.host.descriptors import scratch_allocator as scratch_allocator
    from tritoncompat._shim.host.descriptors import tensor_descriptor as tensor_descriptor
    from tritoncompat._shim.host.launch_options import launch_options as launch_options
    from tritoncompat._shim.probes.answers import features as features
    from tritoncompat._shim.probes.answers import override as override
    from tritoncompat._shim.probes.answers import probe as probe
    from tritoncompat._shim.probes.answers import require as require
    from tritoncompat._shim.probes.answers import supports as supports
    from tritoncompat._shim.probes.dtypes import fp8_dtype as fp8_dtype
    from tritoncompat._shim.probes.dtypes import tl_dtype as tl_dtype
    from tritoncompat._shim.probes.options import async_copy_enabled as async_copy_enabled
    from tritoncompat._shim.probes.options import backend_options as backend_options
    from tritoncompat._shim.probes.options import buffer_ops_enabled as buffer_ops_enabled
    from tritoncompat._shim.probes.options import default_num_stages as default_num_stages
    from tritoncompat._shim.probes.options import pointer_range as pointer_range
    from tritoncompat._shim.probes.version import triton_version as triton_version
    from tritoncompat._shim.targets import current_target as current_target
    from tritoncompat._shim.targets import gpu as gpu
    from tritoncompat._shim.targets import limits as limits
    from tritoncompat._shim.targets import max_num_warps as max_num_warps
    from tritoncompat._triton.cards import Gpu as Gpu
    from tritoncompat._triton.errors import NothingFitsError as NothingFitsError
    from tritoncompat._triton.launches import TensorSpec as TensorSpec
    from tritoncompat._triton.results import Answer as Answer
    from tritoncompat._triton.results import Compiled as Compiled
    from tritoncompat._triton.results import PruneResult as PruneResult
    from tritoncompat._triton.results import Status as Status
    from tritoncompat._triton.results import Verdict as Verdict
    from tritoncompat._triton.targets import Limits as Limits
    from tritoncompat._triton.targets import Resources as Resources
    from tritoncompat._triton.targets import Target as Target
    from tritoncompat.errors import CompilerCrashError as CompilerCrashError
    from tritoncompat.errors import ConfigError as ConfigError
    from tritoncompat.errors import DescriptorError as DescriptorError
    from tritoncompat.errors import TargetError as TargetError
    from tritoncompat.errors import TritonCompatError as TritonCompatError
    from tritoncompat.errors import UnknownFeatureError as UnknownFeatureError
    from tritoncompat.errors import UnsupportedError as UnsupportedError

_MODULES = {
    "_shim.host.descriptors": "DescriptorProblem descriptor_problems scratch_allocator tensor_descriptor",
    "_shim.host.configs": "Config",
    "_shim.host.launch_options": "launch_options",
    "_prune.offline": "compile fit prune resources",
    "_triton.cards": "Gpu",
    "_triton.results": "Answer Compiled PruneResult Resources Status Verdict",
    "_triton.targets": "Limits",
    "_triton.launches": "TensorSpec",
    "_shim.probes.answers": "features override probe require supports",
    "_shim.probes.dtypes": "fp8_dtype tl_dtype",
    "_shim.probes.options": "async_copy_enabled backend_options buffer_ops_enabled default_num_stages pointer_range",
    "_shim.targets": "Target current_target gpu limits max_num_warps",
    "_shim.probes.version": "triton_version",
    "_install.takeover": "install uninstall",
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
