"""How the product meets ONNX Runtime and the network."""

import os
import subprocess
import sys

import pytest

from support.checkpoints import observation
from support.product import ROOT, assert_refused, export, origami, save_input

# Reports the telemetry switch as it is when the library loads, and claims to be an old release.
OLD_RUNTIME = r"""
#include <stdio.h>
#include <stdlib.h>
__attribute__((constructor)) static void loaded(void) {
    const char *value = getenv("ORT_DISABLE_TELEMETRY");
    fprintf(stderr, "telemetry switch at load: %s\n", value ? value : "unset");
}
static const char *version(void) { return "1.17.3"; }
static const struct { void *api; const char *(*version)(void); } base = {0, version};
const void *OrtGetApiBase(void) { return &base; }
"""

# Ends the process at its first attempt to reach any network.
NO_NETWORK = r"""
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
int socket(int domain, int type, int protocol) {
    // A run listens for `origami ctl` on a socket file, which no network reaches.
    if (domain != AF_UNIX) _exit(77);
    return syscall(SYS_socket, domain, type, protocol);
}
int getaddrinfo(void) { _exit(77); }
"""


def compile_library(source, path):
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source.encode(), check=True
    )
    return path


@pytest.fixture(scope="module")
def old_runtime(tmp_path_factory):
    return compile_library(OLD_RUNTIME, tmp_path_factory.mktemp("old") / "libonnxruntime.so")


def test_a_missing_library_names_the_path_and_the_fix(tiny_bundle, tmp_path):
    result = origami("bench", tiny_bundle, env={"ORT_DYLIB_PATH": None, "XDG_CACHE_HOME": tmp_path})
    assert_refused(result, tmp_path, "origami demo", "ORT_DYLIB_PATH", status=1)
    result = origami(
        "demo", env={"ORT_DYLIB_PATH": tmp_path / "none.so", "XDG_CACHE_HOME": tmp_path}
    )
    assert_refused(result, tmp_path / "none.so", status=1)
    assert "engine:" not in result.stderr
    assert not any(tmp_path.iterdir())


def test_an_old_library_is_refused_with_its_path_and_version(tiny_bundle, old_runtime):
    result = origami("bench", tiny_bundle, env={"ORT_DYLIB_PATH": old_runtime})
    assert_refused(result, old_runtime, "1.17.3", status=1)


@pytest.mark.parametrize("engine", ["cuda", "tensorrt"])
def test_a_gpu_that_cannot_be_used_is_never_replaced_by_the_cpu(tiny_checkpoint, tmp_path, engine):
    bundle = export(tiny_checkpoint, tmp_path / "bundle", precision="bf16")
    result = origami("bench", bundle, "--engine", engine, env={"CUDA_VISIBLE_DEVICES": "-1"})
    assert_refused(result, engine, status=1)
    assert result.stdout == ""


@pytest.mark.parametrize("inherited", [None, "0"])
def test_the_binary_turns_telemetry_off_before_the_library_loads(
    tiny_bundle, old_runtime, inherited
):
    env = {"ORT_DYLIB_PATH": old_runtime, "ORT_DISABLE_TELEMETRY": inherited}
    assert "telemetry switch at load: 1" in origami("bench", tiny_bundle, env=env).stderr


def test_the_scripts_the_package_and_these_tests_have_telemetry_off(old_runtime):
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    load = f"import ctypes; ctypes.CDLL('{old_runtime}')"
    for command in (
        ["bash", "-c", f'source scripts/environment.sh; {sys.executable} -c "{load}"'],
        [sys.executable, "-c", f"import origami_models; {load}"],
    ):
        env = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
        result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
        assert "telemetry switch at load: 1" in result.stderr


def test_exporting_and_running_open_no_network_socket(tiny_checkpoint, tmp_path):
    (home := tmp_path / "home").mkdir()
    guard = compile_library(NO_NETWORK, tmp_path / "guard.so")
    env = {"LD_PRELOAD": str(guard), "HOME": str(home)}

    def python(*arguments):
        return subprocess.run([sys.executable, *arguments], env=os.environ | env).returncode

    assert python("-c", "import socket; socket.socket()") == 77
    assert python("-m", "origami_models.export", tiny_checkpoint, "-o", tmp_path / "bundle") == 0
    case = save_input(observation(), tmp_path / "case.safetensors")
    assert origami("infer", tmp_path / "bundle", "--input", case, env=env).returncode == 0
    assert origami("demo", "--seconds", 1, env=env).returncode == 0
    # Telemetry would have stored a device identifier here.
    assert not any(home.iterdir())
