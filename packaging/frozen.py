"""Where the one-file build starts: it first sheds what it remembers of the machine that built it."""

import ctypes
import os
import signal
import sys
from pathlib import Path

import certifi

PR_SET_PDEATHSIG = 1
SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)

# The bundled OpenSSL would look for all of these under the build's folder, which anyone might create here.
trusted = next((file for file in SYSTEM_BUNDLES if Path(file).exists()), None) or certifi.where()
os.environ.setdefault("REQUESTS_CA_BUNDLE", os.environ.setdefault("SSL_CERT_FILE", trusted))
os.environ.setdefault("SSL_CERT_DIR", "/etc/ssl/certs")
os.environ.setdefault("OPENSSL_CONF", os.devnull)
os.environ.setdefault("OPENSSL_MODULES", os.devnull)

# A late import reads the executable again. This name still finds it once it has been moved or replaced.
if Path("/proc/self/exe").exists():
    sys.modules["pyimod02_importers"].pyz_archive._filename = "/proc/self/exe"

# The process that people see and kill only unpacks and waits. This one must not outlive it.
if os.environ.get("_PYI_PARENT_PROCESS_LEVEL") == "1" and "index-child" not in sys.argv:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)

from appliance.cli.main import main  # noqa: E402
from appliance.cli.signals import without_echo  # noqa: E402

signal.signal(signal.SIGINT, without_echo(lambda: signal.default_int_handler(signal.SIGINT, None)))
main()
