"""The server behind a relay that speaks TLS, with a certificate from an authority of the test's own."""

import ssl
import subprocess

import pytest
from gateway import Gateway
from hits import encoded, hits, in_bucket, url
from kafka_cluster import HOST
from program import copy


def certify(directory, name, *options):
    command = f"openssl req -x509 -newkey ed25519 -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt"
    subprocess.run([*command.split(), *options], cwd=directory, check=True, capture_output=True)
    return directory / f"{name}.crt"


@pytest.mark.parametrize(
    "trusted, host, refusal",
    [("authority", HOST, None), ("other", HOST, "UnknownIssuer"), ("authority", "127.0.0.2", "not valid for name")],
)
def test_a_certificate_is_checked(program, server, top, tmp_path, trusted, host, refusal):
    authorities = {name: certify(tmp_path, name) for name in ("authority", "other")}
    signed = ["-CA", "authority.crt", "-CAkey", "authority.key", "-addext", "basicConstraints=CA:FALSE"]
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    own = certify(tmp_path, "relay", *signed, "-addext", f"subjectAltName=IP:{host}")
    tls.load_cert_chain(own, own.with_suffix(".key"))
    server.put(f"{top}/in.csv", encoded(rows := hits(0, 1000)))
    arguments = copy(url(f"{top}/in.csv"), url(f"{top}/out/"))
    with Gateway(server.port, tls) as gateway:
        program.environment["AWS_ENDPOINT_URL"] = f"https://{HOST}:{gateway.server_port}"
        program.environment["SSL_CERT_FILE"] = str(authorities[trusted])
        if refusal:
            log = program.fails(*arguments)
            assert refusal in log and not gateway.calls
            assert ("set SSL_CERT_FILE" in log) == (trusted == "other")
        else:
            program.succeeds(*arguments)
            assert in_bucket(server, f"{top}/out/") == sorted(rows)


def test_plain_http_needs_no_certificates(program, server, top, tmp_path):
    (tmp_path / "none").mkdir()
    program.environment |= {"SSL_CERT_FILE": "/dev/null", "SSL_CERT_DIR": str(tmp_path / "none")}
    server.put(f"{top}/in.csv", encoded(rows := hits(0, 10)))
    program.succeeds(*copy(url(f"{top}/in.csv"), url(f"{top}/out/")))
    assert in_bucket(server, f"{top}/out/") == sorted(rows)
