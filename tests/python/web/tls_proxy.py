"""Runs nginx on loopback, with a certificate of its own, as a TLS proxy that serves an app under a path."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log access.log;
    client_body_temp_path temporary;
    proxy_temp_path temporary;
    fastcgi_temp_path temporary;
    uwsgi_temp_path temporary;
    scgi_temp_path temporary;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate certificate.pem;
        ssl_certificate_key key.pem;
        location /rate/ {{ proxy_pass http://127.0.0.1:{app_port}/; }}
    }}
}}
"""


@contextmanager
def tls_proxy(app_port: int) -> Iterator[tuple[str, Path]]:
    """Yields the app's address behind the proxy, and the proxy's access log."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out certificate.pem"
        subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
        Path(folder, "nginx.conf").write_text(CONFIGURATION.format(port=port, app_port=app_port))
        with subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
            try:
                # nginx writes this file once it listens.
                while not Path(folder, "nginx.pid").exists():
                    assert nginx.poll() is None, "nginx did not start"
                    time.sleep(0.05)
                yield f"https://127.0.0.1:{port}/rate/", Path(folder, "access.log")
            finally:
                nginx.terminate()
