"""Certificates for 127.0.0.1, made with the shortest OpenSSL commands, as most private authorities are."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple


def available():
    return bool(shutil.which("openssl"))


class Certificates(NamedTuple):
    """The authority states no key usage, which Python 3.13 demands by default."""

    ca_file: Path
    cert_file: Path
    key_file: Path


def issue(folder):
    """Make an authority in `folder`, and a certificate that it has signed."""
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for command in (
        f"req -x509 {key} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"req {key} -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out request.pem",
        "x509 -req -in request.pem -copy_extensions copy -CA ca.pem -CAkey ca.key -out cert.pem",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return Certificates(*(folder / f"{name}.pem" for name in ("ca", "cert", "key")))
