"""The features that can be probed, each declared once. The report and the pytest marker read them from here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from tritoncompat._base.messages import did_you_mean
from tritoncompat.errors import UnknownFeatureError


@dataclass(frozen=True)
class Feature:
    """How to try a feature.

    `kernels` names functions of `kernels.py`, one for each spelling; the first that compiles decides. Each takes three
    square tensors, the inputs of type `dtype`, and the keyword arguments in `launch`. With `host`, it is instead one
    plain function that returns its evidence, or raises.

    A hardware feature has `instruction`: by backend, a pattern to find in the assembly, or in the text of `stage`.
    Compiling without a match is emulation, unless `emulable` is false. `switch` is the variable that turns it on.

    `names` are the functions that may exist although the feature does not work. `scan` reports calls of them.
    """

    name: str
    summary: str
    kernels: tuple[str, ...]
    instruction: Mapping[str, str] | None = None
    stage: str | None = None
    emulable: bool = True
    switch: str | None = None
    dtype: str = "float16"
    launch: Mapping[str, object] = field(default_factory=dict)
    host_descriptors: bool = False
    host: bool = False
    names: tuple[str, ...] = ()


SIZE = 128  # of the tensors that probe kernels take

_TMA = {"cuda": r"cp\.async\.bulk\.tensor", "hip": r"tensor_load_to_lds|tensor_store_from_lds"}
_MATRIX = r"\b(?:mma\.sync|wgmma\.mma_async|tcgen05\.mma)"


def _fp8(name: str, what: str, dtype: str, cuda: str, hip: str) -> Feature:
    return Feature(
        f"fp8.{name}",
        f"`tl.dot` on {what}. Emulated means that the operands are widened first.",
        ("dot",),
        {"cuda": rf"{_MATRIX}\S*(?:{cuda}|kind::f8f6f4)", "hip": rf"v_(?:mfma|wmma)\w*_(?:{hip}|f8f6f4)"},
        dtype=dtype,
    )


CONTROL = Feature("control", "A small kernel that any working backend compiles.", ("control",))

_FEATURES = (
    Feature(
        "tma.device",
        "Tensor descriptors made in the kernel, under either name that Triton has had for them.",
        ("descriptor_copy", "experimental_descriptor_copy"),
        _TMA,
        names=("make_tensor_descriptor", "_experimental_make_tensor_descriptor"),
    ),
    Feature(
        "tma.host",
        "`TensorDescriptor` objects made on the host and passed as arguments.",
        ("host_descriptor_copy",),
        _TMA,
        host_descriptors=True,
    ),
    Feature(
        "tma.legacy",
        "`tl._experimental_descriptor_load` and its store.",
        ("legacy_descriptor_copy",),
        _TMA,
        names=("_experimental_descriptor_load", "_experimental_descriptor_store"),
    ),
    Feature(
        "tma.gather",
        "`desc.gather`: load chosen rows through a descriptor.",
        ("descriptor_gather", "experimental_descriptor_gather"),
        {"cuda": r"tile::gather4", "hip": "tensor_load_to_lds"},
    ),
    Feature(
        "tma.scatter",
        "`desc.scatter`: store chosen rows through a descriptor.",
        ("descriptor_scatter", "experimental_descriptor_scatter"),
        {"cuda": r"tile::scatter4", "hip": "tensor_store_from_lds"},
    ),
    Feature(
        "tma.reduce",
        "`desc.atomic_add` and the other reductions through a descriptor.",
        ("descriptor_reduce",),
        {"cuda": r"cp\.reduce\.async\.bulk\.tensor", "hip": "tensor_store_from_lds"},
    ),
    Feature("tma.nan_padding", 'Descriptors with `padding_option="nan"`.', ("descriptor_nan_padding",), _TMA),
    Feature(
        "block_pointer",
        "`tl.make_block_ptr` and `tl.advance`.",
        ("block_pointer_copy",),
        names=("make_block_ptr", "advance"),
    ),
    Feature(
        "async_copy",
        "Pipelined loads that go straight to shared memory, once switched on. See `async_copy_enabled`.",
        ("pipelined_dot",),
        {"cuda": r"cp\.async\.c[ag]", "hip": r"global_load_(?:async_to_)?lds|buffer_load_\w+ .*\blds\b"},
        emulable=False,
        switch="TRITON_HIP_USE_ASYNC_COPY",
        launch={"num_stages": 3},
    ),
    Feature(
        "buffer_ops",
        "AMD's buffer loads and stores, once switched on. See `buffer_ops_enabled`.",
        ("copy",),
        {"hip": r"buffer_(?:load|store)"},
        emulable=False,
        switch="AMDGCN_USE_BUFFER_OPS",
    ),
    Feature(
        "pointer_range",
        "Launches mark small tensors with `tt.pointer_range`, once buffer operations are on. See `pointer_range`.",
        ("copy",),
        {"hip": r"tt\.pointer_range = 32"},
        stage="ttir",
        emulable=False,
        switch="AMDGCN_USE_BUFFER_OPS",
    ),
    Feature(
        "warp_specialize",
        "`tl.range(warp_specialize=True)` on a descriptor matmul. Emulated means that the hint is ignored.",
        ("warp_specialized_dot",),
        dict.fromkeys(("cuda", "hip"), r"ttg\.warp_specialize\("),
        stage="ttgir",
        launch={"num_stages": 2},
    ),
    _fp8("e4m3", "`tl.float8e4nv` (torch's `float8_e4m3fn`)", "float8_e4m3fn", "e4m3", "fp8"),
    _fp8("e5m2", "`tl.float8e5` (torch's `float8_e5m2`)", "float8_e5m2", "e5m2", "bf8"),
    _fp8("e4m3fnuz", "`tl.float8e4b8` (torch's `float8_e4m3fnuz`)", "float8_e4m3fnuz", "e4m3", "fp8"),
    _fp8("e5m2fnuz", "`tl.float8e5b16` (torch's `float8_e5m2fnuz`)", "float8_e5m2fnuz", "e5m2", "bf8"),
    Feature(
        "dot.fp16",
        "`tl.dot` on float16, on the matrix units.",
        ("dot",),
        {"cuda": rf"{_MATRIX}\S*f16", "hip": r"v_(?:mfma|wmma)\w*f16"},
    ),
    Feature(
        "dot.bf16",
        "`tl.dot` on bfloat16, on the matrix units.",
        ("dot",),
        {"cuda": rf"{_MATRIX}\S*(?:bf16|kind::f16)", "hip": r"v_(?:mfma|wmma)\w*bf16"},
        dtype="bfloat16",
    ),
    Feature(
        "dot.tf32",
        '`tl.dot(input_precision="tf32")` on float32.',
        ("tf32_dot",),
        {"cuda": rf"{_MATRIX}\S*tf32", "hip": r"v_mfma\w*xf32"},
        dtype="float32",
    ),
    Feature(
        "dot.scaled",
        "`tl.dot_scaled` on microscaled fp8. Emulated means that the scales are applied in software.",
        ("scaled_dot", "one_sided_scaled_dot"),
        {"cuda": rf"{_MATRIX}\S*block_scale", "hip": r"v_(?:mfma|wmma)_(?:ld_)?scale"},
        dtype="uint8",
        names=("dot_scaled",),
    ),
    Feature(
        "atomic.bf16",
        "`tl.atomic_add` on bfloat16. Emulated means a loop of compare-and-swap.",
        ("atomic_copy",),
        {"cuda": r"\b(?:atom|red)\.\S*add\S*bf16", "hip": r"atomic_pk_add_bf16"},
        dtype="bfloat16",
    ),
    Feature("gather", "`tl.gather`.", ("gather",)),
    Feature("libdevice", "`triton.language.extra.libdevice`, resolved for this vendor.", ("tanh",), dtype="float32"),
    Feature(
        "launch.pdl",
        "Programmatic dependent launch: `launch_pdl=True` with `gdc_wait`.",
        ("dependent_copy",),
        {"cuda": "griddepcontrol"},
        emulable=False,
        launch={"launch_pdl": True},
        names=("gdc_wait", "gdc_launch_dependents"),
    ),
    Feature(
        "launch.cluster",
        "Clusters of blocks: `num_ctas` above 1.",
        ("copy",),
        {"cuda": r"cluster[._]?(?:cta|id)\w*", "hip": r"amdgcn\.cluster\.workgroup"},
        stage="llir",
        emulable=False,
        launch={"num_ctas": 2},
    ),
    Feature("range.flatten", "`tl.range(flatten=True)`.", ("flattened_copy",)),
    Feature("autotune.cache_results", "`triton.autotune(cache_results=True)`.", ("cache_results",), host=True),
    Feature(
        "constexpr_function",
        "Python functions that run at compile time: `triton.constexpr_function`, or `tl.constexpr_function` before it.",
        ("constexpr_function_copy",),
    ),
    Feature("gluon", "Kernels in Gluon, `triton.experimental.gluon`.", ("gluon_copy",)),
)

FEATURES = {feature.name: feature for feature in _FEATURES}


def lookup(name: str) -> Feature:
    if not isinstance(name, str) or name not in FEATURES:
        hint = did_you_mean(str(name), FEATURES)
        raise UnknownFeatureError(f"Unknown feature {name!r}.{hint} tritoncompat.features() lists them all.")
    return FEATURES[name]
