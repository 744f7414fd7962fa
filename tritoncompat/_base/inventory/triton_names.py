"""The private names of Triton's that this package reads or patches, by the feature that needs them.

A name counts as private if Triton's documentation does not have it, with or without an underscore.
"""

from __future__ import annotations

from tritoncompat._base.inventory.features import Feature, Name

_JIT = "triton.runtime.jit"
_TUNER = "triton.runtime.autotuner:Autotuner"
_COMPILER = "triton.compiler.compiler"
_GENERATOR = "triton.compiler.code_generator:CodeGenerator"
_IR = "triton._C.libtriton:ir"
_KNOBS = "triton.knobs"

# The adapter

RUNNING_DRIVER = Feature(
    "Following Triton's running driver",
    without="A question about the live GPU goes to libcuda, or starts a driver, and a driver set by hand is ignored.",
    names=(Name("triton.runtime.driver:DriverConfig._active", "triton.runtime.driver:LazyProxy._obj"),),
)

KNOBS = Feature(
    "Reading the knobs that a program has assigned",
    without="Probes follow only the environment variables, which assigning a knob sets too.",
    names=(
        Name(f"{_KNOBS}:base_knobs.knob_descriptors", only_with=_KNOBS),
        Name(f"{_KNOBS}:env_base.key", only_with=_KNOBS),
    ),
)

DTYPE_CODES = Name("triton._utils:type_canonicalisation_dict", f"{_JIT}:type_canonicalisation_dict")
DTYPES = Feature(
    "Translating between torch's types and Triton's",
    without="A question about a dtype raises UnsupportedError.",
    names=(DTYPE_CODES, Name("triton.language:str_to_ty")),
)

_ALLOCATION = "triton.runtime._allocation"
ALLOCATOR = Feature(
    "The default allocator for descriptors",
    without="A kernel that makes descriptors needs triton.set_allocator, as in stock Triton.",
    names=(
        Name(f"{_ALLOCATION}:_allocator", only_with="triton:set_allocator"),
        Name(f"{_ALLOCATION}:NullAllocator", only_with="triton:set_allocator"),
        Name(f"{_ALLOCATION}:_NULL_ALLOCATOR", optional=True),
    ),
)

BINDING = Feature(
    "Following a launch up to the compiler",
    without="Each config is compiled in full through `warmup`, which is slower, with one warning.",
    names=(
        Name(f"{_JIT}:JITFunction.run(driver)"),
        Name(f"{_JIT}:JITFunction.compile"),
        Name(f"{_JIT}:JITFunction.device_caches", f"{_JIT}:JITFunction.cache"),
        Name(f"{_JIT}:create_function_from_signature", optional=True),
    ),
)

QUIET_BINDING = Feature(
    "Hiding our look at a launch from Triton's cache hooks",
    without="A program's `jit_cache_hook` also hears of the configs that are only measured.",
    names=(Name(f"{_JIT}:JITFunction._call_hook"),),
)

STAGES = Feature(
    "Stopping a compile between its stages",
    without="Each config is compiled in full through `triton.compile`, which is slower, with one warning.",
    names=(
        Name(f"{_COMPILER}:make_backend"),
        Name(f"{_COMPILER}:get_cache_manager"),
        Name(f"{_COMPILER}:ASTSource.make_ir"),
        Name("triton.backends.compiler:BaseBackend.add_stages"),
        Name("triton.backends.compiler:BaseBackend.load_dialects"),
    ),
)

SHORTCUT = Feature(
    "Reading shared memory right after it is allocated",
    without="Each config is measured by a longer compile, which gives the same figures.",
    names=(
        Name(f"{_IR}.pass_manager"),
        Name(f"{_IR}.parse_mlir_module"),
        Name(f"{_IR}.module.get_int_attr"),
        Name("triton.backends.nvidia.compiler:CUDABackend.make_llir", only_with="triton.backends.nvidia.compiler"),
        Name("triton.backends.amd.compiler:HIPBackend.make_llir", only_with="triton.backends.amd.compiler"),
    ),
)

UNOPTIMIZED_BUILDS = Feature(
    "Building a kernel with optimisation off",
    without="Verifying has no such reference build, and a kernel that crashes LLVM is not rescued.",
    names=(Name(f"{_COMPILER}:get_cache_invalidating_env_vars"),),
)

BUILD_NAME = Feature(
    "Naming a build by Triton's own digest",
    without="Builds are named by our digest of Triton's files, so winners and bundles from before count as another's.",
    names=(Name("triton.runtime.cache:triton_key", f"{_COMPILER}:triton_key"),),
)

AMD_ASSEMBLER = Feature(
    "Assembling for AMD without its linker",
    without="A compile for AMD to assembly fails.",
    names=(
        Name(
            "triton._C.libtriton:amd.assemble_amdgcn",
            only_with="triton.backends.amd.compiler:HIPBackend.path_to_rocm_lld",
        ),
    ),
)

REMOTE_BUNDLES = Feature(
    "Using a bundle together with a remote cache",
    without="What the remote cache lacks is compiled.",
    names=(Name("triton.runtime.cache:RemoteCacheManager._file_cache_manager"),),
)

# The shim

KERNEL_FUNCTIONS = Feature(
    "tritoncompat.language",
    without="A kernel that calls one of its functions does not compile.",
    names=(
        Name("triton.language.core:load(_semantic)", "triton.language.core:load(_builder)"),
        Name("triton.language.core:is_builtin(TRITON_BUILTIN)"),
        Name(f"{_GENERATOR}.builder"),
    ),
)

LOOP_HINTS = Feature(
    "Dropping the hints of `range` that a release lacks",
    without="tritoncompat.language.range is Triton's own, which refuses such a hint.",
    names=(Name(f"{_GENERATOR}.visit_For(static_range)"), Name(f"{_GENERATOR}.visit_For(node)")),
)

DEPENDENT_LAUNCH = Feature(
    "Moving `gdc_wait` out of loops",
    without="A kernel that calls gdc_wait raises UnsupportedError.",
    names=(Name(f"{_GENERATOR}.visit(node)"), Name(f"{_GENERATOR}.visit_FunctionDef"), Name(f"{_GENERATOR}.fn")),
)

_EARLY_DESCRIPTORS = "triton.language:_experimental_make_tensor_descriptor"
EARLY_DESCRIPTORS = Feature(
    "TMA through the experimental descriptors of 3.3 and before",
    without="The probes find no TMA, and descriptors load and store through pointers.",
    names=(
        Name(_EARLY_DESCRIPTORS, optional=True),
        Name("triton.language:_experimental_descriptor_load", optional=True),
        Name("triton.language:_experimental_tensor_descriptor", optional=True),
        Name("triton.language.core:base_type._unflatten_ir", only_with=_EARLY_DESCRIPTORS),
        Name("triton.language.core:base_value._flatten_ir", only_with=_EARLY_DESCRIPTORS),
    ),
)

# The tuner

TIMING = Feature(
    "Timing through the tuner's own method",
    without="Configs are timed through the tuner's public attributes, so a subclass's own way of timing is not used.",
    names=(Name(f"{_TUNER}._bench"), Name(f"{_TUNER}._do_bench", optional=True)),
)

# `install` and `run`

RESCUE = Feature(
    "The rescue of plain launches",
    without="A kernel that is too big for the GPU raises, as it does in stock Triton.",
    names=(Name(f"{_COMPILER}:CompiledKernel._init_handles"),),
)

POLYFILLS = Feature(
    "Filling in what this Triton lacks",
    without="Code that was written for another release fails as it does on stock Triton.",
    names=(
        Name(f"{_COMPILER}:ASTSource.make_ir"),
        Name(f"{_COMPILER}:ASTSource.hash"),
        Name(f"{_COMPILER}:get_cache_manager"),
        Name(f"{_GENERATOR}.dereference_name"),
        Name(f"{_GENERATOR}.jit_fn"),
        Name(f"{_GENERATOR}.gscope"),
        Name(f"{_GENERATOR}.cur_node"),
        Name(f"{_GENERATOR}.builder"),
        Name(f"{_GENERATOR}.visit_Call"),
        Name(f"{_GENERATOR}.visit_Attribute"),
        Name(f"{_GENERATOR}.lscope"),
        Name(f"{_GENERATOR}.set_value"),
        Name(f"{_GENERATOR}.visiting_arg_default_value", optional=True),
        Name(f"{_IR}.builder.create_frem"),
        Name("triton.language.core:is_builtin"),
        Name(f"{_JIT}:DependenciesFinder.visit_Name"),
        Name(f"{_JIT}:DependenciesFinder.visit_Attribute"),
        Name(f"{_JIT}:DependenciesFinder.used_global_vals"),
        Name("triton.runtime.cache:FileCacheManager.get_group"),
        Name("triton.runtime.cache:FileCacheManager.put_group"),
    ),
)

FOREIGN_BUILTINS = Feature(
    "Running a user's builtin that was written for another release",
    without="A builtin that asks for the code generator fails as it does on stock Triton.",
    names=(Name(f"{_GENERATOR}.call_Function(_generator)", f"{_GENERATOR}.visit_Call(_generator)"),),
)

UNUSED_RESULTS = Feature(
    "Allowing a `tl.advance` whose result is not used",
    without="Such a kernel fails as it does on stock Triton.",
    names=(Name(f"{_GENERATOR}.visit_Expr(_is_unused)", only_with="triton.language.core:must_use_result"),),
)

# It needs NumPy, and cannot be imported without.
_INTERPRETER = "triton.runtime.interpreter"
INTERPRETER_POLYFILLS = Feature(
    "Filling in what this Triton's interpreter lacks",
    without="An interpreted kernel that was written for another release fails as it does on stock Triton.",
    names=(
        Name(f"{_INTERPRETER}:GridExecutor.__call__", only_with="numpy"),
        Name(f"{_INTERPRETER}:_patch_lang", only_with="numpy"),
        Name(f"{_INTERPRETER}:InterpretedFunction", only_with="numpy"),
        Name(f"{_INTERPRETER}:TensorHandle", only_with="numpy"),
    ),
)

# The commands

DRY_RUNS = Feature(
    "The simulated GPU of `check` and `warm`",
    without="Both commands stop with an error.",
    names=(
        Name("triton.runtime.driver:DriverConfig._default", "triton.runtime.driver:DriverConfig.default"),
        Name(f"{_COMPILER}:CompiledKernel._init_handles"),
        Name(f"{_TUNER}._bench"),
    ),
)

_NVIDIA = "triton.backends.nvidia.compiler"
ASSEMBLER = Feature(
    "The doctor's check of ptxas",
    without="`doctor` cannot say which ptxas Triton runs.",
    names=(Name(f"{_NVIDIA}:get_ptxas", f"{_NVIDIA}:_path_to_binary", only_with=_NVIDIA),),
)

_NVIDIA_DRIVER = "triton.backends.nvidia.driver"
LIBCUDA_SEARCH = Feature(
    "The doctor's check of Triton's search for libcuda",
    without="`doctor` cannot say whether Triton would find it.",
    names=(Name(f"{_NVIDIA_DRIVER}:libcuda_dirs", only_with=_NVIDIA_DRIVER),),
)

EXPRESSION_TYPES = Feature(
    "Comparing the types of a kernel's expressions",
    without="`compare` does not report a type that differs between releases.",
    names=(
        Name(f"{_GENERATOR}.visit"),
        Name(f"{_GENERATOR}.jit_fn"),
        Name(
            "triton.language.semantic:TritonSemantic.binary_op_type_checking_impl",
            "triton.language.semantic:binary_op_type_checking_impl",
        ),
    ),
)

SCAN = Feature(
    "`scan`'s advice on assigning a kernel's source",
    without="It is not given.",
    names=(Name(f"{_JIT}:JITFunction._unsafe_update_src", optional=True),),
)
