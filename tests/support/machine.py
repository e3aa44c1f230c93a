"""A throwaway machine that boots real systemd: its own /etc, /var, /usr/local and network, on this /usr."""

import asyncio
import ctypes
import os
import secrets
import shutil
import signal
import subprocess
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from tests.support.load import eventually

CLONE_NEWNET = 0x40000000
ETC = {
    "passwd": "root:x:0:0::/root:/bin/sh\nada:x:1000:1000::/home/ada:/bin/sh\n"
    "deploy:x:1001:1001::/home/deploy:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
    "group": "root:x:0:\nada:x:1000:\ndeploy:x:1001:\nnogroup:x:65534:\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    "hosts": "127.0.0.1 localhost hooks.test\n",
    "os-release": "ID=scratch\n",
    # With none, systemd would take this for a first boot, and enable every unit in /usr.
    "machine-id": "5c2a7e0d3b1f4c6a8e9d0b1a2c3d4e5f\n",
}


@contextmanager
def private_network():
    """Until this ends, the calling thread and what it starts have a loopback of their own, and no more."""
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as original:
        assert libc.unshare(CLONE_NEWNET) == 0, "cannot make a network namespace"
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(original.fileno(), CLONE_NEWNET) == 0


@contextmanager
def _own_cgroups():
    """New groups below ours, in the hierarchies that systemd keeps its units in."""
    name, groups = f"hookstead-test-{secrets.token_hex(4)}", []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, ours = line.split(":", 2)
        mount = Path("/sys/fs/cgroup", {"name=systemd": "systemd", "": "unified"}.get(controllers, ""))
        if controllers in ("name=systemd", ""):
            groups.append((mount if mount.exists() else mount.parent) / ours.lstrip("/") / name)
            groups[-1].mkdir()
    try:
        yield groups
    finally:
        for group in groups:
            for folder, _, _ in os.walk(group, topdown=False):
                Path(folder).rmdir()


class Machine:
    def __init__(self, root):
        self.root = root
        self._init = None

    def write(self, path, content, mode=0o644, owner=0):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        file.chmod(mode)
        os.chown(file, owner, owner)

    async def run(self, *arguments, status=0):
        """Run a command in it as root, and give all that it printed."""
        process = await asyncio.create_subprocess_exec(
            *("nsenter", "--target", self._init, "--all", "--root", "--wd", *map(str, arguments)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={"PATH": "/usr/local/bin:/usr/bin:/usr/sbin", "HOME": "/root", "SUDO_USER": "ada"},
        )
        printed = (await process.communicate())[0].decode()
        assert status is None or process.returncode == status, printed
        return printed

    async def show(self, name, unit="hookstead.service"):
        return (await self.run("systemctl", "show", "--value", "--property", name, unit)).strip()

    @asynccontextmanager
    async def booted(self):
        for name, text in ETC.items():
            self.write(f"/etc/{name}", text)
        for name in ("usr/local", "local/bin", "var/tmp", "root", "home/ada", "home/deploy"):
            (self.root / name).mkdir(parents=True)
        for name, owner in (("ada", 1000), ("deploy", 1001)):
            os.chown(self.root / "home" / name, owner, owner)
        for name in ("bin", "sbin", "lib", "lib64"):
            (self.root / name).symlink_to(f"usr/{name}")
        with private_network(), _own_cgroups() as groups, self.root.with_suffix(".log").open("w") as log:
            enter = "".join(f"echo $$ >{group}/cgroup.procs && " for group in groups)
            container = await asyncio.create_subprocess_exec(
                *("unshare", "--mount", "sh", "-c", f'{enter}mount -t tmpfs tmpfs /run && exec "$@"', "-"),
                *("systemd-nspawn", "--register=no", "--keep-unit", "--directory", self.root),
                *("--bind-ro=/usr", f"--bind={self.root}/local:/usr/local", "--resolv-conf=off"),
                *("--timezone=off", "--link-journal=no", "--boot", "systemd.unit=basic.target"),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # With the older cgroups, systemd in a container does not hear that a service has emptied.
                env={**os.environ, "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"},
            )
            try:
                await eventually(lambda: self._is_up(container))
                yield self
            finally:
                if self._init and container.returncode is None:
                    os.kill(int(self._init), signal.SIGKILL)
                elif container.returncode is None:
                    container.kill()
                await container.wait()
                shutil.rmtree(self.root)

    async def _is_up(self, container):
        assert container.returncode is None, self.root.with_suffix(".log").read_text()
        for child in Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text().split():
            if Path(f"/proc/{child}/comm").read_text() == "systemd\n":
                self._init = child
        return (
            self._init and await self.run("systemctl", "is-active", "basic.target", status=None) == "active\n"
        )
