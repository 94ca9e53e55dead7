"""A stand-in for Schema Registry on loopback, written from the reference of its REST interface.

It keeps schemas by id and by subject. It checks neither their syntax nor their compatibility.
"""

import base64
import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

Json = dict[str, Any]


class Registry(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas: list[Json] = []
        self.subjects: dict[str, list[Json]] = {}
        self.login: str | None = None
        self.is_down = False

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def use_tls(self, directory: Path) -> Path:
        """Returns the certificate, which is its own authority."""
        certificate, key = directory / "certificate.pem", directory / "key.pem"
        command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=registry -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = self.url.replace("http", "https")
        return certificate

    def answer(self, path: list[str], posted: Json | None) -> tuple[int, Json]:
        match path, posted:
            case ["schemas", "ids", number], None if 0 < int(number) <= len(self.schemas):
                return 200, self.schemas[int(number) - 1]
            case ["schemas", "ids", _], None:
                return error(40403, "Schema not found")
            case ["subjects", subject, "versions"], dict(schema):
                for known in self.schemas, self.subjects.setdefault(subject, []):
                    if schema not in known:
                        known.append(schema)
                return 200, {"id": self.schemas.index(schema) + 1}
            case ["subjects", subject, *_], _ if subject not in self.subjects:
                return error(40401, "Subject not found")
            case ["subjects", subject], dict(schema) if schema in self.subjects[subject]:
                return 200, self.version(subject, self.subjects[subject].index(schema) + 1)
            case ["subjects", _], dict():
                return error(40403, "Schema not found")
            case ["subjects", subject, "versions", number], None:
                return 200, self.version(subject, int(number))
        return error(404, "HTTP 404 Not Found")

    def version(self, subject: str, number: int) -> Json:
        schema = self.subjects[subject][number - 1]
        return schema | {"subject": subject, "version": number, "id": self.schemas.index(schema) + 1}


def error(code: int, message: str) -> tuple[int, Json]:
    """The status is the code's first three digits."""
    return int(str(code)[:3]), {"error_code": code, "message": message}


class Handler(BaseHTTPRequestHandler):
    server: Registry

    def do_GET(self) -> None:
        self.serve(None)

    def do_POST(self) -> None:
        self.serve(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def serve(self, posted: Json | None) -> None:
        login = self.server.login and "Basic " + base64.b64encode(self.server.login.encode()).decode()
        if self.server.is_down:
            return
        if login and self.headers["Authorization"] != login:
            status, answer = error(401, "Unauthorized")
        else:
            status, answer = self.server.answer([unquote(it) for it in urlsplit(self.path).path.split("/")[1:]], posted)
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        pass
