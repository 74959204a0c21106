"""TLS through a real nginx, proxies, addresses and secrets."""

import base64
import select
import shutil
import socket
import subprocess

import pytest
from harness import INSTANT, accepts, free_port, row, rows, values, wait_until

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off; client_max_body_size 2m;
  proxy_buffering off; proxy_request_buffering off; proxy_http_version 1.1;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {{  # For a client that sends no server name.
    listen 127.0.0.1:{port} ssl default_server;
    ssl_certificate other.pem; ssl_certificate_key other.key;
    location / {{ proxy_pass {stub}; }}
  }}
  server {{
    listen 127.0.0.1:{port} ssl; server_name localhost;
    ssl_certificate localhost.pem; ssl_certificate_key localhost.key;
    location / {{ proxy_pass {stub}; }}
  }}
}}
"""


@pytest.fixture
def tls_port(replay, cleanup):
    """nginx in front of a stub. ca.pem trusts its certificates for localhost and for `other`."""
    nginx = shutil.which("nginx") or shutil.which("/usr/sbin/nginx") or pytest.skip("needs nginx")
    folder, port = replay.folder, free_port()
    for name in ("localhost", "other"):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
            f" -subj /CN={name} -addext subjectAltName=DNS:{name}"
            f" -keyout {name}.key -out {name}.pem"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    (folder / "ca.pem").write_text("".join(path.read_text() for path in list(folder.glob("*.pem"))))
    (folder / "nginx.conf").write_text(NGINX.format(port=port, stub=replay.stub(*INSTANT).url))
    process = subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
    cleanup.enter_context(process)
    cleanup.callback(process.kill)
    wait_until(lambda: accepts(port))
    return port


def test_https_checks_the_certificate_and_the_name(replay, tls_port):
    trace = [*rows(20, every=5), row(100, 250_000, 20_000)]
    named, unnamed = f"https://localhost:{tls_port}", f"https://127.0.0.1:{tls_port}"
    result = replay.run(trace, "--url", named, "--ca-file", "ca.pem")
    assert (result.code, result.rows) == (0, {"succeeded": 21}), result
    assert values(result.records, "input_sequence_length")[-1] == 250_000

    untrusted = replay.run(trace, "--url", named)
    assert untrusted.code == 2 and "--ca-file" in untrusted.err
    assert "mismatch" in replay.run(trace, "--url", unnamed, "--ca-file", "ca.pem").err
    assert replay.run(trace, "--url", unnamed, "--insecure").code == 0
    assert (
        "holds no certificate" in replay.run(trace, "--url", named, "--ca-file", "nginx.conf").err
    )


def test_profile_honours_aiperfs_variable_for_certificates(replay, tls_port):
    flags = ("-u", f"https://localhost:{tls_port}", "--input-file", replay.trace(rows(1)))
    assert "certificate" in replay("profile", *flags).err
    assert "1 of 1 row" in replay("profile", *flags, env={"AIPERF_HTTP_SSL_VERIFY": "false"}).out
    assert "1 of 1 row" in replay("profile", *flags, env={"SSL_CERT_FILE": "ca.pem"}).out


def test_nginx_refusing_a_large_body_is_a_413(replay, tls_port):
    flags = ("--url", f"https://localhost:{tls_port}", "--insecure")
    assert replay.run([row(0, 3_000_000)], *flags).records[0]["error"]["code"] == 413


def test_https_to_a_plain_port_says_so(replay):
    result = replay.run(rows(1), "--url", replay.stub().url.replace("http", "https"))
    assert result.code == 2 and "use http://" in result.err, result


def test_a_proxy_carries_https_in_a_tunnel(replay, mock, tls_port):
    tunnels = []

    def tunnel(request):
        tunnels.append((request.path, request.headers["Proxy-Authorization"]))
        request.close_connection = True
        with socket.create_connection(("127.0.0.1", tls_port)) as server:
            request.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            other = {server: request.connection, request.connection: server}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    proxy = mock(connect=tunnel).url.replace("//", "//me:pw@")
    flags = ("--url", f"https://localhost:{tls_port}", "--ca-file", "ca.pem", "--proxy", proxy)
    assert replay.run(rows(3), *flags).rows == {"succeeded": 3}
    assert set(tunnels) == {(f"localhost:{tls_port}", "Basic bWU6cHc=")}


def test_only_the_flag_sends_traffic_through_a_proxy(replay, mock):
    server, proxy = mock(), mock()
    names = ("http_proxy", "HTTP_PROXY", "all_proxy")
    env = dict.fromkeys(names, proxy.url) | {"no_proxy": "", "NO_PROXY": ""}
    assert replay.run(rows(1), "--url", server.url, env=env).code == 0
    assert (len(server.requests), proxy.gets) == (1, [])
    assert replay.run(rows(1), "--url", server.url, "--proxy", proxy.url).code == 0
    assert [request["path"] for request in proxy.requests] == [server.url + "/v1/chat/completions"]


def test_a_name_with_ipv6_first_reaches_a_server_on_ipv4(replay):
    (replay.folder / "hosts").write_text("::1 localhost\n127.0.0.1 localhost\n")
    with_our_hosts = """unshare -rm sh -c 'mount --bind hosts /etc/hosts && exec "$@"' - """
    if subprocess.run(with_our_hosts + "true", shell=True, cwd=replay.folder).returncode:
        pytest.skip("needs a mount namespace for a hosts file of its own")
    url = replay.stub().url.replace("127.0.0.1", "localhost")
    assert replay.run(rows(2), "--url", url, shell=f'exec {with_our_hosts} "$@"').code == 0


def test_an_ipv6_address(replay):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("no IPv6 on loopback")
    url = replay.stub("--host", "::1").url
    assert url.startswith("http://[::1]:") and replay.run(rows(2), "--url", url).code == 0


@pytest.mark.parametrize("way", ["key", "variable", "header", "password", "query", "extra"])
@pytest.mark.parametrize("echoed_by", ["get", "probe", "post"])
def test_an_echoed_secret_is_in_no_file_and_no_message(replay, mock, way, echoed_by):
    secret = "s3cr3t-value"
    basic = base64.b64encode(f"me:{secret}".encode()).decode()

    def echo(request):
        headers = [request.headers[name] for name in ("Authorization", "X-Api-Key")]
        extra = getattr(request, "body", {}).get("api_key")
        request.reply(401, {"error": {"message": f"{request.path} {headers} {extra}"}})

    url = mock(**{echoed_by: echo}).url
    url = {"password": url.replace("//", f"//me:{secret}@"), "query": f"{url}?key={secret}"}.get(
        way, url
    )
    flags = {
        "key": ["--api-key", secret],
        "header": ["--header", f"X-Api-Key: {secret}"],
        "extra": ["--extra", f'{{"api_key": "{secret}"}}'],
    }.get(way, [])
    env = {"OPENAI_API_KEY": secret} if way == "variable" else {}
    result = replay.run(rows(1), "--url", url, *flags, env=env)
    written = result.out + result.err + "".join(p.read_text() for p in result.folder.glob("*"))
    assert "401" in written and secret not in written and basic not in written
    assert ("***" in written) == ((way, echoed_by) != ("extra", "get"))


def test_a_key_echoed_with_html_entities_or_in_lower_case_is_in_no_file(replay, mock):
    key = "Sk-Zq7+Wx9/Yv3="
    echo = f"<p>Sk-Zq7&#43;Wx9&#x2F;Yv3&equals; is unknown, and so is {key.lower()}</p>"
    url = mock(lambda request: request.reply(401, echo.encode())).url
    result = replay.run(rows(1), "--url", url, "--api-key", key)
    written = result.out + result.err + "".join(p.read_text() for p in result.folder.glob("*"))
    assert "*** is unknown, and so is ***" in written and "zq7" not in written.lower()
