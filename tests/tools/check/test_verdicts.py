"""Exit status 0 means that the program would work, and the page says what was not seen."""

import pytest

from tests.support import build, launches, programs
from tests.support.processes import command, run, script
from tests.support.programs import CUDA, HEAD, LIGHT

pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.skipif(not build.since(3, 5), reason="needs Triton 3.5")]

FINE = "fill[(1,)](a, 5, B=8)\n"


def page(folder, *parts, target="sm_86", options=(), reruns=True, head=HEAD + CUDA):
    programs.write(folder, head, *parts)
    done = command("check", "--target", target, *options, "--", "program.py", cwd=folder, reruns=reruns)
    return done.returncode, " ".join(done.stdout.split())


def test_each_launch_is_held_to_the_launchers_rules(tmp_path):
    refused = launches.refused_by_check(tmp_path, [*launches.KNOWN, launches.FAULT], "H100")
    assert set(refused) == {line for line, fails in launches.KNOWN.items() if fails} | {launches.FAULT}
    assert all(each["cure"] and each["error_at"] == each["called_from"] for each in refused.values())
    assert "is 6 bytes" in refused[launches.FAULT]["error"]


def test_amd_has_limits_of_its_own(tmp_path):
    lines = ["fill[(1, 65536)](gpu, 5, B=8)", "fill[(2**24,)](gpu, 5, B=8)", "fill[(1,)](gpu, 5, B=8, num_warps=32)"]
    refused = launches.refused_by_check(tmp_path, lines, "MI300X")
    assert (sorted(refused), refused[lines[2]]["cure"]) == (sorted(lines[1:]), "It fits with num_warps=16.")


def test_a_launch_of_a_compiled_kernel_and_a_changed_global_are_checked(tmp_path):
    source = """
        SCALE = tl.constexpr(2)

        @triton.jit
        def scaled(X):
            tl.store(X, SCALE)

        compiled = scaled[(1,)](a)
        SCALE = tl.constexpr(3)
        scaled[(1,)](a)
        compiled[(1, 1, 1)](a)
        compiled[(1, 1, 1)](a.cpu())
    """
    status, text = page(tmp_path, source, reruns=False)
    assert (status, "program.py:15: scaled on sm_86: RuntimeError: Global variable SCALE has" in text) == (1, True), (
        text
    )
    assert "program.py:17: ValueError: the pointer argument args[0] cannot be accessed" in text


def test_a_compile_after_a_failed_launch_does_not_hide_its_fault_from_a_later_check(tmp_path, cold):
    kernel = """
        from triton.language import core

        @triton.jit
        def odd(X):
            tl.store(X, tl.zeros((), core.get_int_dtype(32, True)))
    """
    earlier = """
        import contextlib, tritoncompat as tc
        with contextlib.suppress(RuntimeError):
            odd[(1,)](a)
        tc.compile(odd, (a,), target="sm_86")
    """
    path = programs.write(tmp_path, HEAD, kernel, programs.STAND_IN, earlier, name="script.py")
    script(tmp_path, path.read_text(), env=cold)
    programs.write(tmp_path, HEAD, kernel, programs.STAND_IN, earlier.replace("odd[(1,)](a)", "pass"), name=path.name)
    assert "Unsupported function referenced" in run(path, env=cold).stderr
    status, data = programs.check(
        programs.write(tmp_path, HEAD, kernel, CUDA, "odd[(1,)](a)", name=path.name), env=cold, reruns=False
    )
    assert (status, "Unsupported function referenced" in programs.launches(data)["odd"][0]["error"]) == (1, True)


def test_an_error_that_the_program_catches_is_no_finding(tmp_path):
    source = """
        import contextlib
        try:
            fill[(1,)](a, 5, B=3)
        except triton.CompilationError:
            fill[(1,)](a, 5, B=4)
        with contextlib.suppress(ValueError):
            fill[(1,)](a.cpu(), 5, B=8)
            fill[(1,)](a, 5, B=5)
        try:
            fill[(1, 65536)](a, 5, B=8)
        except:
            pass
    """
    assert page(tmp_path, source)[0] == 0
    status, text = page(tmp_path, source, "try:\n    fill[(0.5,)](a, 5, B=8)\nexcept KeyError:\n    pass\n")
    assert (status, text.endswith("1 launch would fail."), "program.py:20: fill" in text) == (1, True, True), text


@pytest.mark.parametrize(
    ("worker", "said"),
    [
        ("get_context('fork').Process(target=int, args=['x'])", "ValueError: invalid literal"),
        ("get_context('spawn').Process(target=os._exit, args=[3])", "ended with exit status 3"),
        ("threading.Thread(target=int, args=['x'])", "ValueError: invalid literal"),
    ],
)
def test_a_dead_worker_is_status_1(tmp_path, worker, said):
    start = f"import os, threading\nfrom multiprocessing import *\nif __name__ == '__main__':\n    {worker}.start()"
    status, text = page(tmp_path, start, head=LIGHT)
    assert (status, said in text, text.endswith("the check is not complete.")) == (1, True, True), text


def test_workers_that_the_program_ends_itself_and_its_own_waiting_are_no_findings(tmp_path):
    source = """
        import multiprocessing, os, time
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.apply_async(time.sleep, [600])
        if not (child := os.fork()):
            time.sleep(1), os._exit(0)
        assert os.wait()[0] == child
        assert torch.ones(2, device="cuda").sum().item() == 2
    """
    status, text = page(tmp_path, FINE, source)
    assert (status, text.endswith("Every launch of 1 kernel would work.")) == (0, True), text


def test_the_page_says_what_was_not_seen(tmp_path):
    source = """
        if (a * 2).sum() > 0:
            fill[(1,)](a, 5, B=3)
        torch.compile(torch.sin)(a), torch.compile(torch.cos)
        torch.mm(a, a, out_dtype=torch.float32)
        torch.cuda.get_device_properties(0).clock_rate
        torch.library.Library("aten", "IMPL").impl("abs", lambda x: x, "CUDA")
        __import__("subprocess").Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    """
    status, text = page(tmp_path, FINE, source, target="RTX A2000", options=["--no-compile"])
    assert (status, "Every launch" in text) == (0, False)
    assert "1 place read values that a kernel or a skipped operator would have written: program.py:8." in text
    assert "1 operator had no CPU kernel and gave zeros: aten::mm.dtype." in text
    assert "which was not called: aten::abs." in text
    assert "1 Python outlived the program" in text
    assert "1 region of torch.compile ran eagerly for --no-compile" in text
    assert "had to be made up: clock_rate." in text
    assert "in place of RTX A2000" in text


def test_an_extension_that_ends_the_run_is_named_with_the_way_around_it(tmp_path):
    build_it = """
        import subprocess, sysconfig
        open("empty.c", "w").write("int needed(void) { return 0; }")
        subprocess.run("cc -shared -fPIC -Wl,-soname,libcudart.so.99 empty.c -o gone.so".split(), check=True)
        subprocess.run("cc -shared -fPIC empty.c -Wl,--no-as-needed gone.so -o native.so".split(), check=True)
    """
    script(tmp_path, build_it, cwd=tmp_path)
    status, text = page(tmp_path, "import native\n", FINE, "native.forward(a)")
    assert (status, "native is a GPU extension" in text, "run --launches FILE" in text) == (1, True, True), text


def test_kernels_of_installed_packages_are_only_counted_and_names_stay_text(tmp_path):
    (tmp_path / "site/library-1.dist-info").mkdir(parents=True)
    kernel = "import triton\n@triton.jit\ndef {}(X):\n    pass\n"
    programs.write(tmp_path / "site", kernel.format("theirs"), name="library.py")
    programs.write(tmp_path, kernel.format("_bwd_"), "import library\n", HEAD, CUDA, FINE, name="__init__.py")
    arguments = ("--markdown", "--verbose", "--target", "sm_86", "--", "__init__.py")
    text = command("check", *arguments, cwd=tmp_path, first_on_path=tmp_path / "site").stdout
    assert "- \\_\\_init\\_\\_.py:3: \\_bwd\\_\n" in text
    assert ("1 kernel of installed packages" in text, "theirs" in text) == (True, False)


def test_a_failure_that_is_caught_is_shown_with_its_cause(tmp_path):
    only = LIGHT.replace("idle[(1,)](2)", "try:\n    idle[(1,)](2, num_warps=64)\nexcept Exception:\n    pass")
    status, text = page(tmp_path, head=only)
    assert (status, "program catches program.py:9: idle on sm_86 needs 2,048 threads" in text) == (0, True), text
    assert text.endswith("1 launch fails and is caught by the program. The program would run to its end.")


def test_a_failure_that_no_rerun_reaches_still_counts(tmp_path):
    source = """
        try:
            idle[(1,)](2, num_warps=64)
        except Exception:
            pass
        if not os.path.exists("state/seen"):
            Path("state/seen").touch()
            idle[(1, 65536)](2)
    """
    status, text = page(tmp_path, source, head=LIGHT, options=["--writable", "state"])
    assert (status, "would fail program.py:16: idle" in text, text.endswith("1 launch would fail.")) == (1, True, True)


def test_a_program_that_dies_before_any_launch_is_status_1(tmp_path):
    status, text = page(tmp_path, head="import triton.no_such_ops")
    assert (status, text.endswith("No kernel was seen, and the check is not complete.")) == (1, True)


def test_a_worker_with_its_own_variables_is_checked_and_one_without_our_hooks_is_status_1(tmp_path):
    programs.write(tmp_path, LIGHT, "idle[(1,)](2, num_stages=int(sys.argv[1]))", name="worker.py")
    programs.write(tmp_path, "import time, triton\ntime.sleep(0.5)", name="escaping.py")
    source = """
        subprocess.run([sys.executable, "worker.py", "5"], env={"PYTHONPATH": "."}, check=True)
        os.environ["PYTHONPATH"] = "."
        os.system(f"{sys.executable} worker.py 6")
        os.system(f"PYTHONPATH=. {sys.executable} escaping.py")
        assert __import__("tritoncompat").supports("dot.fp16")  # whose probe is no worker of the program's
    """
    status, data = programs.check(programs.write(tmp_path, LIGHT, source), cwd=tmp_path)
    stages = {each["arguments"].partition("num_stages=")[2] for each in programs.launches(data)["idle"]}
    assert (status, data["failures"], stages) == (1, 0, {"", "5", "6"})
    assert data["targets"]["sm_86"]["not_seen"] == [{"kind": "worker", "what": "escaping.py", "at": ""}]


LAUNCHERS = """
    import contextlib

    @triton.jit
    def annotated(n: tl.int32):
        pass

    annotated[(1,)](2)
    with contextlib.suppress(TypeError):
        annotated[(1,)](2.5)
        sys.exit("the launcher takes no float for an integer")
    triton.compile(triton.compiler.ASTSource(annotated, {"n": "i64"}))[1, 1, 1](2**40)
"""


@pytest.mark.parametrize("target", ["sm_86", "gfx942"])
def test_tritons_own_launcher_takes_or_refuses_the_arguments(tmp_path, target):
    status, data = programs.check(programs.write(tmp_path, LIGHT, LAUNCHERS), targets=[target])
    found = sorted((each["called_from"][-2:], each["caught"]) for each in programs.launches(data, target)["annotated"])
    assert (status, data["targets"][target]["not_seen"]) == (0, [])
    assert found == [
        ("16", False),
        ("18", False),
        ("18", True),
        ("20", False),
    ]  # on line 18 it compiles, and is refused


def test_with_no_c_compiler_a_launch_by_hand_is_not_seen(tmp_path):
    status, text = page(tmp_path, "os.environ['CC'] = 'false'\nidle[(1,)](2)[1, 1, 1](2)", head=LIGHT)
    assert (status, "could not be given to Triton's launcher: program.py:10: it did not build" in text) == (1, True)


def test_a_later_call_must_work_with_each_config_that_may_have_won(tmp_path):
    source = """
        @triton.autotune([triton.Config({"B": 64}), triton.Config({"B": 2})], [])
        @triton.jit
        def blocks(n, B: tl.constexpr):
            pass

        for n in (2**10, 2**20):
            blocks[lambda named: (1, n // named["B"])](n)
    """
    status, text = page(tmp_path, source, head=LIGHT, reruns=False)
    assert (status, "with B=2" in text, "may have won for an earlier call" in text) == (1, True, True), text
