"""The private names of torch's that this package reads or patches, by the feature that needs them.

Asking a feature imports the modules that it names. Dynamo and Inductor take seconds to import, so their features are
asked only once the program has imported them.
"""

from __future__ import annotations

from tritoncompat._base.inventory.features import Feature, Name


def _each(owner: str, members: str, *, optional: bool = False) -> tuple[Name, ...]:
    """Return a name for each word of `members`. `owner` ends in the colon of a module or the dot of a class."""
    return tuple(Name(owner + member, optional=optional) for member in members.split())


# The library, in a user's own process

CURRENT_DEVICE = Feature(
    "The fast test of the current GPU",
    without="Triton's driver is asked, which is slower.",
    names=(Name("torch._C:_cuda_getDevice", optional=True),),  # a CPU build has none
)

TRACED_CALLS = Feature(
    "Calling this library under torch.compile",
    without="Such a call breaks the graph, or raises with fullgraph=True.",
    names=(
        Name("torch._dynamo.symbolic_convert:InstructionTranslator.current_tx"),
        *_each("torch._dynamo.symbolic_convert:InstructionTranslator.", "output symbolic_locals f_code"),
        *_each("torch._dynamo.output_graph:OutputGraph.", "current_tx side_effects"),
        Name("torch._dynamo.side_effects:SideEffects.store_attr_mutations"),
        *_each(
            "torch._dynamo.variables:",
            "VariableTracker TensorVariable SymNodeVariable ConstDictVariable UserDefinedObjectVariable",
        ),
        Name("torch._dynamo.variables.functions:TritonKernelVariable"),
        Name("torch._dynamo.variables.functions:UserFunctionVariable.__init__(_torchdynamo_inline)"),
        Name("torch._dynamo.variables.functions:UserFunctionVariable.__init__(_dynamo_marked_constant)"),
    ),
)

_KERNEL_WRAP = "torch._higher_order_ops.triton_kernel_wrap"

TRACED_PRUNING = Feature(
    "Dropping configs that do not fit under torch.compile",
    without="Inductor gets every config, and skips those that fail.",
    names=(
        Name(f"{_KERNEL_WRAP}:kernel_side_table.add_kernel"),
        Name(
            f"{_KERNEL_WRAP}:TritonHOPifier.call_triton_kernel(variable)",
            "torch._dynamo.variables.functions:TritonKernelVariable.call_function(tx)",
        ),
        *_each(f"{_KERNEL_WRAP}:", "TracingTritonHOPifier TraceableTritonKernelWrapper", optional=True),
        *_each(f"{_KERNEL_WRAP}:TritonHOPifier.", "init_variable call_HOP raise_unsupported", optional=True),
        Name("torch._dynamo.output_graph:OutputGraph.side_effects"),
    ),
)

IS_TRACING = Name("torch._guards:TracingContext.try_get")
TRACING_BACKENDS = Feature(
    "Noticing that a backend of torch.compile reads a tuner",
    without="Only torch's own reads are noticed.",
    names=(IS_TRACING,),
)

HIDDEN_COPIES = Feature(
    "Hiding a tune's copies of tensors from the program's modes",
    without="Memory is still restored, but a mode such as selective checkpointing sees the copies.",
    names=(Name("torch.utils._python_dispatch:_disable_current_modes"), Name("torch._C:DisableTorchFunction")),
)

PROCESS_GROUP_STORE = Feature(
    "Agreeing on winners through the process group",
    without="Unless torchrun has started the job, each rank chooses its own winners.",
    names=(Name("torch.distributed.distributed_c10d:_get_default_store"),),
)

# Inductor, for `run`, `check`, `warm` and `compare`. These need torch 2.9 or later.

_TUNER = "torch._inductor.runtime.triton_heuristics:CachingAutotuner."

COMPILE_GRAPH = Name("torch._inductor.compile_fx:_compile_fx_inner")
"""Takes a graph and example inputs, and returns a callable whose kernels are compiled and loaded."""
GENERATE_CHOICE = Name("torch._inductor.select_algorithm:TritonTemplate.generate")
SELECT_CHOICE = Name("torch._inductor.select_algorithm:AlgorithmSelectorCache.__call__")
PRECOMPILE = Name(f"{_TUNER}precompile")
MAKE_LAUNCHERS = Name(f"{_TUNER}_make_launchers")

_GRAPHS = (
    COMPILE_GRAPH,
    *_each(
        "torch._inductor.config:",
        "patch max_autotune max_autotune_gemm max_autotune_gemm_backends max_autotune_conv_backends fx_graph_cache "
        "fx_graph_remote_cache",
    ),
)
_KERNELS = (PRECOMPILE, MAKE_LAUNCHERS, *_each(_TUNER, "_precompile_config(triton) configs compile_results launchers"))
_TEMPLATES = (
    # Its base class has an abstract `generate`, so the parameters must show that it is the one that we know.
    *_each("torch._inductor.select_algorithm:TritonTemplate.", "generate(num_stages) generate(num_warps)"),
    SELECT_CHOICE,
    Name("torch._inductor.select_algorithm:TritonTemplateCaller.bmreq"),
    Name("torch._inductor.codecache:PyCodeCache.load_by_key_path"),
    Name("torch._inductor.virtualized:V.graph"),
    Name("torch._inductor.graph:GraphLowering.current_node"),
)

TEMPLATE_RESCUE = Feature(
    "The rescue of Inductor's templates",
    without="A template that is too big for the GPU raises, as it does without tritoncompat.",
    names=(*_GRAPHS, *_KERNELS, *_TEMPLATES),
)

SUBMIT_KERNEL = Name("torch._inductor.async_compile:AsyncCompile.triton")
NAME_OWN_PTXAS = Name("torch._inductor.runtime.compile_tasks:_set_triton_ptxas_path", optional=True)
INDUCTOR_BUNDLE = Feature(
    "The bundle for torch.compile",
    without="Inductor compiles its kernels itself.",
    names=(
        SUBMIT_KERNEL,
        MAKE_LAUNCHERS,
        NAME_OWN_PTXAS,
        Name(f"{_TUNER}compile_results"),
        *_each("torch._inductor.runtime.runtime_utils:", "triton_cache_dir triton_hash_to_path_key"),
    ),
)

TIME_CONFIGS = Name(f"{_TUNER}benchmark_all_configs")
INDUCTOR_TUNES = Feature(
    "Undoing the launches with which Inductor times a kernel",
    without="Under torch.compile, a tuned kernel that updates a tensor needs restore_value.",
    names=(
        TIME_CONFIGS,
        *_each(_TUNER, "custom_kernel launchers"),
        *_each(_TUNER, "reset_to_zero_args compile_results", optional=True),
    ),
)

RUN_KERNEL = Name(f"{_TUNER}run")
INDUCTOR_LAUNCHES = Feature(
    "Recording Inductor's launches for compare",
    without="They are listed as not compared.",
    names=(
        RUN_KERNEL,
        *_KERNELS,
        *_each(_TUNER, "_interpret_args_grid _reload_kernel"),
        NAME_OWN_PTXAS,
    ),
)

INDUCTOR_POLYFILLS = Feature(
    "Polyfills for a user's kernels under torch.compile",
    without="A kernel that needs a polyfill fails in Inductor's workers, as it does without tritoncompat.",
    names=(
        SUBMIT_KERNEL,
        Name("torch._inductor.config:compile_threads"),
        Name(
            "torch._inductor.codegen.wrapper:user_defined_triton_kernel_transitive_closure_source_code", optional=True
        ),
        Name("torch._functorch._aot_autograd.autograd_cache:AOTAutogradCache.save", optional=True),
        Name("torch._higher_order_ops.triton_kernel_wrap:generate_ttir", optional=True),
    ),
)

INDUCTOR_CHECKUP = Feature(
    "The doctor's test that Inductor imports",
    without="The doctor leaves that out.",
    names=(Name("torch._inductor.codecache:CacheBase.get_system"),),
)

# The simulated GPU of `check` and `warm`

SIMULATED_TENSORS = Feature(
    "The simulated GPU in torch",
    without="torch sees no GPU, so only launches that need none of its tensors are checked.",
    names=(
        *_each("torch._C:", "DisableTorchFunction _has_storage _len_torch_function_stack"),
        *_each("torch.overrides:", "_pop_mode _push_mode"),
    ),
)

SIMULATED_DEFAULT_DEVICE = Feature(
    "Simulating the default device",
    without="A tensor is on the GPU only where its call names that.",
    names=(
        *_each("torch.utils._device:", "_device_constructors CURRENT_DEVICE DeviceContext.__torch_function__"),
        Name("torch.overrides:_get_current_function_mode_stack"),
    ),
)

SIMULATED_BACKWARD = Feature(
    "Simulating the GPU in backward passes",
    without="There, tensors say that they are on the CPU.",
    names=(Name("torch.autograd:_engine_run_backward"),),
)

SIMULATED_CHECKPOINTING = Feature(
    "Simulating activation checkpointing",
    without="It may refuse a recomputed tensor for its device.",
    names=(Name("torch.utils.checkpoint:_allowed_determinism_checks_to_fns"),),
)

SIMULATED_AUTOCAST = Feature(
    "Simulating CUDA's autocast",
    without="Tensors keep their types under torch.autocast.",
    names=(
        *_each(
            "torch._C:",
            "DispatchKey.AutocastCPU DispatchKey.AutocastCUDA DispatchKeySet _ExcludeDispatchKeyGuard "
            "DisableTorchFunctionSubclass _dispatch_get_registrations_for_dispatch_key",
        ),
        Name("torch._ops:_higher_order_ops"),
        Name("torch.utils._pytree:tree_map_only"),
        Name("torch.library:_cast", "torch._library.custom_ops:_cast", optional=True),
    ),
)

_META_KERNELS = (
    Name("torch.utils._python_dispatch:TorchDispatchMode"),
    Name("torch.utils._python_dispatch:TorchDispatchMode._should_skip_dynamo", optional=True),
    *_each("torch.utils._pytree:", "tree_map tree_map_only"),
    Name("torch._ops:OpOverload._schema"),
    *_each("torch._C:", "Generator _VariableFunctions.frombuffer"),
    Name("torch._subclasses.fake_tensor:FakeTensorMode"),
)

SKIPPED_OPERATORS = Feature(
    "Skipping operators that the CPU lacks",
    without="The program stops at such an operator.",
    names=_META_KERNELS,
)

SHAPES_ONLY = Feature(
    "--shapes-only",
    without="Leave it out, and give the program smaller sizes.",
    names=(
        *_META_KERNELS,
        *_each("torch._C:", "_get_dispatch_mode _TorchDispatchModeKey.FAKE _dispatch_has_kernel_for_dispatch_key"),
        Name("torch.utils._python_dispatch:_get_current_dispatch_mode_stack"),
        Name("torch:ops.aten._unsafe_view", optional=True),
    ),
)

SIMULATED_CUSTOM_OPERATORS = Feature(
    "Running the CUDA kernels of custom operators",
    without="Their CPU kernels run instead, if they have any.",
    names=(Name("torch.library:_impls"),),
)

ALLOCATORS_OF_GENERATED_CODE = Name("torch._C:_dynamo.guards", optional=True)
SIMULATED_SHORTCUTS = Feature(
    "Answering for torch's private CUDA functions",
    without="A program that calls one stops there.",
    # Each is replaced where it exists. A program cannot call one that does not.
    names=(
        *_each(
            "torch.cuda:",
            "_lazy_init _sleep _exchange_device _maybe_exchange_device",
            optional=True,
        ),
        *_each("torch._C:", "_cuda_getCurrentRawStream _cuda_getCurrentStream _cuda_getDevice", optional=True),
        *_each("torch._streambase:", "_StreamBase _EventBase", optional=True),
        ALLOCATORS_OF_GENERATED_CODE,
        *_each(
            "torch._C:_dynamo.guards.",
            "_empty_strided_cuda _empty_strided_cpu _empty_strided_cpu_pinned",
            optional=True,
        ),
        Name("torch._inductor.runtime.triton_helpers:set_driver_to_gpu", optional=True),
        Name("torch._inductor.runtime.cache_dir_utils:cache_dir", optional=True),
        Name("torch._dynamo.device_interface:CudaInterface", optional=True),
    ),
)

NATIVE_FILES = Feature(
    "Leading torch's own file access into a dry run's overlay",
    without="Its writes are refused, and the page names them.",
    names=_each(
        "torch._C:", "PyTorchFileWriter PyTorchFileReader ScriptModule.save ScriptFunction.save import_ir_module"
    ),
)

CONVERT_FRAME = Name("torch._dynamo.convert_frame:CatchErrorsWrapper.__call__")
MAKE_REGION = Name("torch._dynamo.eval_frame:OptimizeContext.__init__")
CALL_BACKEND = Name("torch._dynamo.output_graph:OutputGraph.call_user_compiler")
RUN_NODE = Name("torch._dynamo.utils:run_node")
DESCRIBE_TENSOR = Name("torch._dynamo.variables.tensor:TensorVariable.specialize")
IS_IN_MODE = Name("torch._dynamo.variables.torch_function:SymbolicTorchFunctionState.in_torch_function_mode")
MAKE_FAKE = Name("torch._subclasses.fake_tensor:FakeTensorConverter.from_real_tensor")
DISABLE_DYNAMO = Name("torch._dynamo.config:disable")

SIMULATED_DYNAMO = Feature(
    "Tracing torch.compile on the simulated GPU",
    without="Each region runs eagerly, and the check is not complete.",
    names=(
        CONVERT_FRAME,
        MAKE_REGION,
        CALL_BACKEND,
        RUN_NODE,
        DESCRIBE_TENSOR,
        IS_IN_MODE,
        MAKE_FAKE,
        IS_TRACING,
        DISABLE_DYNAMO,
        *_each("torch._dynamo.types:", "FrameExecStrategy FrameAction.SKIP ConvertFrameReturn"),
        Name("torch._dynamo.eval_frame:OptimizeContext.enter_exit_hooks"),
        Name("torch._C:_cudnn.getRuntimeVersion", optional=True),  # a CPU build has none
        *_each(
            "torch:ops.aten.",
            "_scaled_dot_product_flash_attention _scaled_dot_product_efficient_attention "
            "_scaled_dot_product_cudnn_attention",
        ),
    ),
)

DEFINE_KERNEL = Name("torch._inductor.codegen.triton:TritonScheduling.define_kernel")
COMPILE_FOR_CPU = Name("torch._inductor.async_compile:AsyncCompile.cpp_pybinding")
LOAD_WRAPPER = Name("torch._inductor.graph:GraphLowering.compile_to_module")
START_GPU = Name("torch._subclasses.fake_tensor:init_gpu_context")
TRACE_PATTERNS = Name("torch._inductor.fx_passes.joint_graph:lazy_init")
IS_ON_GPU = Name("torch._inductor.fx_passes.joint_graph:check_device", optional=True)

SIMULATED_INDUCTOR = Feature(
    "Checking Inductor's kernels",
    without="Each region runs eagerly, and the check is not complete.",
    names=(
        *_GRAPHS,
        *_KERNELS,
        *_TEMPLATES,
        *_META_KERNELS,
        DEFINE_KERNEL,
        COMPILE_FOR_CPU,
        LOAD_WRAPPER,
        START_GPU,
        TRACE_PATTERNS,
        IS_ON_GPU,
        *_each("torch._inductor.config:", "cpp_wrapper shape_padding benchmark_fusion compile_threads triton"),
        *_each("torch._inductor.utils:", "BoxedBool aggregate_origins"),
        Name("torch._inductor.exc:InductorError"),
        Name("torch._inductor.output_code:OutputCode"),
        Name("torch._inductor.output_code:CompiledFxGraph._boxed_call"),
        Name("torch._inductor.virtualized:V.fake_mode"),
        Name(f"{_KERNEL_WRAP}:kernel_side_table.get_kernel"),
        Name("torch._guards:detect_fake_mode"),
        *_each("torch._subclasses.fake_tensor:", "FakeTensor unset_fake_temporarily"),
        *_each("torch._C:", "_DisableAutocast _autograd.DeviceType"),
    ),
)
