"""The packages and `scripts/flash`, on a fresh Debian that stands in for a module.

`scripts/test --full` runs this file. It needs root, and changes nothing outside `target/`.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support.product import BINARY, ROOT, assert_refused, origami
from support.serving import PATIENCE, free_port

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")

TARGET = BINARY.parents[1]
BUNDLE = ROOT / "models/demo/bundle"
DEMO = ("demo", "--virtual-time", "--json")
# ONNX Runtime crashes unless /proc/cpuinfo describes every processor as an Arm one.
ARM_CPU = (
    "processor\t: {}\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
    "CPU variant\t: 0x4\nCPU part\t: 0xd0b\nCPU revision\t: 1\n\n"
)


def run(*command, check=True, **options):
    result = subprocess.run(
        list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture(scope="session")
def packages():
    """The built files, by their ends, such as `arm64.deb`."""
    paths = map(Path, run(ROOT / "scripts/package").stdout.splitlines())
    return {re.split(r"\.\d+[-_]", path.name)[-1]: path for path in paths}


@pytest.fixture(scope="session")
def pristine():
    """Made once, from the mirror that this machine's apt uses."""
    folder = TARGET / "debian"
    if not folder.exists():
        shutil.rmtree(partial := folder.with_suffix(".partial"), ignore_errors=True)
        suite = run("sh", "-c", ". /etc/os-release && echo $VERSION_CODENAME").stdout.strip()
        sources = ("indextargets", "--format", "$(REPO_URI)", f"Codename: {suite}")
        mirror = run("apt-get", *sources).stdout.split()[0]
        include = "--include=openssh-server,sudo,systemd"
        run(
            "unshare",
            "--mount",
            "debootstrap",
            "--variant=minbase",
            include,
            suite,
            partial,
            mirror,
        )
        partial.rename(folder)
    return folder


@pytest.fixture
def module(pristine, tmp_path):
    run("cp", "--archive", pristine, tmp_path / "module")
    yield tmp_path / "module"
    shutil.rmtree(tmp_path / "module")


def inside(module, *command):
    enter = """
        mount --bind "$0" "$0" && cd "$0"
        mount -t proc proc proc && mount --rbind /dev dev && mount --rbind -o ro /sys sys
        exec chroot . env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root "$@"
    """
    return ["unshare", "--mount", "sh", "-ec", enter, module, *command]


@pytest.fixture
def description(tmp_path):
    """Its name would run a command in a shell that saw it. Nothing connects to its address."""
    path = tmp_path / "a robot; $(touch pwned).toml"
    path.write_text(origami("describe", "north").stdout.replace("<robot address>", "127.0.0.1"))
    robot = {"name": "north", "simulated": False, "serials": {}}
    path.with_suffix(".calibration.json").write_text(json.dumps({"format": 1, "robot": robot}))
    return path


def flash(package, description, *target, bundle=BUNDLE, check=True):
    files = ("--package", package, "--robot", description, "--bundle", bundle)
    return run(ROOT / "scripts/flash", *files, *target, check=check)


def test_the_arm_package_runs_the_demo_under_qemu(packages, tmp_path):
    run("dpkg-deb", "--extract", packages["arm64.deb"], tmp_path / "package")
    (system := tmp_path / "system" / "proc").mkdir(parents=True)
    (system / "cpuinfo").write_text("".join(map(ARM_CPU.format, range(os.cpu_count()))))
    (system.parent / "lib").symlink_to("/usr/aarch64-linux-gnu/lib")
    qemu = ("qemu-aarch64", "-cpu", "cortex-a76", "-L", system.parent)
    demo = run(*qemu, tmp_path / "package/usr/bin/origami", *DEMO, env={"PATH": "/usr/bin"})
    assert json.loads(demo.stdout)["outcome"] == "success"


def test_the_deb_installs_runs_the_demo_and_is_removed(packages, module):
    shutil.copy(packages["amd64.deb"], module / "origami.deb")
    run(*inside(module, "dpkg", "--install", "origami.deb"))
    assert not list(module.glob("usr/bin/python*"))
    assert json.loads(run(*inside(module, "origami", *DEMO)).stdout)["outcome"] == "success"
    assert run(*inside(module, "systemd-analyze", "verify", "origami.service")).stderr == ""
    completions = "source /usr/share/bash-completion/completions/origami && complete -p origami"
    run(*inside(module, "bash", "-c", completions))
    run(*inside(module, "dpkg", "--remove", "origami"))
    assert not (module / "usr/bin/origami").exists()


def test_the_tarball_runs_the_demo_wherever_it_is_unpacked(packages, module):
    run(
        "tar",
        "--extract",
        "--strip-components=1",
        "-f",
        packages["x86_64.tar.gz"],
        "-C",
        module / "opt",
    )
    demo = run(*inside(module, "/opt/bin/origami", *DEMO))
    assert json.loads(demo.stdout)["outcome"] == "success"


def test_a_library_that_is_not_onnx_runtime_is_refused():
    library = "/usr/aarch64-linux-gnu/lib/libm.so.6"
    package = (ROOT / "scripts/package", "--onnxruntime", library)
    assert_refused(run(*package, check=False), "not ONNX Runtime")
    assert_refused(run(*package, "--arch", "x86_64", check=False), "aarch64 only")


@contextmanager
def ssh_server(module, tmp_path):
    """Yields flash's options for a user who, like a Jetson's, has sudo."""
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key := tmp_path / "key")
    shutil.copy(key.with_suffix(".pub"), module / "etc/ssh/keys")
    (module / "etc/sudoers.d/jetson").write_text("jetson ALL=(ALL) NOPASSWD: ALL\n")
    (module / "run/sshd").mkdir(exist_ok=True)
    run(*inside(module, "useradd", "--create-home", "--password", "*", "jetson"))
    port = free_port()
    settings = (f"ListenAddress=127.0.0.1:{port}", "AuthorizedKeysFile=/etc/ssh/keys", "UsePAM=no")
    sshd = inside(module, "/usr/sbin/sshd", "-D", *(f"-o{setting}" for setting in settings))
    host_key = (module / "etc/ssh/ssh_host_ed25519_key.pub").read_text()
    (known := tmp_path / "known").write_text(f"[127.0.0.1]:{port} {host_key}")
    options = {"Port": port, "IdentityFile": key, "UserKnownHostsFile": known, "BatchMode": "yes"}
    with subprocess.Popen(sshd) as server:
        try:
            wait_for(port)
            pairs = (("--ssh-option", f"{name}={value}") for name, value in options.items())
            yield ["--host", "jetson@127.0.0.1", *(word for pair in pairs for word in pair)]
        finally:
            server.terminate()


def wait_for(port):
    for _ in range(10 * PATIENCE):
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    pytest.fail("sshd did not start")


def assert_provisioned(module, description):
    active = module / "var/lib/origami/bundles/active"
    assert (active / "manifest.json").read_bytes() == (BUNDLE / "manifest.json").read_bytes()
    assert active.stat().st_uid == int(run(*inside(module, "id", "-u", "origami")).stdout)
    assert (module / "etc/origami/robot.toml").read_text() == description.read_text()
    calibration = description.with_suffix(".calibration.json").read_text()
    assert (module / "etc/origami/robot.calibration.json").read_text() == calibration
    assert run(*inside(module, "systemctl", "is-enabled", "origami")).stdout == "enabled\n"


@pytest.fixture
def corrupt(tmp_path):
    bundle = shutil.copytree(BUNDLE, tmp_path / "corrupt")
    (bundle / "expert.onnx").write_bytes(b"")
    return bundle


def test_flash_over_ssh(packages, module, description, corrupt, tmp_path):
    (wrong := tmp_path / "wrong.toml").write_text('model = "south"')
    package = packages["amd64.deb"]
    with ssh_server(module, tmp_path) as target:
        assert_refused(flash(packages["arm64.deb"], description, *target, check=False), "amd64")
        report = flash(package, description, *target).stdout
        assert "self-test     ok" in report and "/usr/lib/origami/libonnxruntime.so" in report
        assert_refused(flash(package, description, *target, bundle=corrupt, check=False), "corrupt")
        assert_refused(flash(package, wrong, *target, check=False), "south")
    assert_provisioned(module, description)
    assert not list(module.glob("var/tmp/*")) and not list(module.glob("home/*/pwned*"))


def test_flash_into_an_image_and_its_first_start(packages, module, description, corrupt):
    target = (packages["amd64.deb"], description, "--root", module)
    assert_refused(flash(*target, bundle=corrupt, check=False), "corrupt")
    flash(*target)
    unit = (module / "usr/lib/systemd/system/origami-install.service").read_text()
    for line in unit.splitlines():
        if line.startswith("ExecStart="):
            run(*inside(module, "runuser", "-u", "origami", "--", *line.split("=")[1].split()))
    assert_provisioned(module, description)
    assert not (module / "var/lib/origami/incoming").exists()


def test_flash_into_an_image_of_another_architecture(packages, module, description):
    status = module / "var/lib/dpkg/status"
    status.write_text(status.read_text().replace("Architecture: amd64", "Architecture: arm64"))
    for name in module.glob("var/lib/dpkg/info/*:amd64.*"):
        name.rename(name.with_name(name.name.replace("amd64", "arm64")))
    flash(packages["arm64.deb"], description, "--root", module)
    assert "AArch64" in run("readelf", "--file-header", module / "usr/bin/origami").stdout
    assert "origami:" in (module / "etc/passwd").read_text()
