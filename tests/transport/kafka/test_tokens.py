"""OAUTHBEARER, on a broker that takes unsigned tokens and ends a session when its token expires."""

import base64
import json
import logging
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, urlsplit

import pytest
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

from deploy.local import KafkaServer, free_port
from stream_nb.errors import StreamNBError, Unavailable
from tests.servers import running
from tests.transport.kafka.helpers import Worker, until

pytestmark = pytest.mark.server

SECRET = "correct-horse"
LIFETIME = 6  # seconds
JAAS = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required {};"


def unsigned_token(**claims) -> str:
    now = int(time.time())
    parts = {"alg": "none"}, {"sub": "ann", "iat": now, "exp": now + LIFETIME, **claims}
    encoded = (base64.urlsafe_b64encode(json.dumps(p).encode()).decode() for p in parts)
    return "".join(f"{part.rstrip('=')}." for part in encoded)


class TokenEndpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        status = self.server.status if login == f"ann:{SECRET}" else 401
        answer = {"access_token": self.server.token(), "expires_in": self.server.expires_in}
        body = json.dumps(answer if status == 200 else {"error": "no"}).encode()
        self.server.forms.append(form)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    plain, sasl = free_port(), free_port()
    properties = {
        "listeners": f"PLAINTEXT://127.0.0.1:{plain},SASL_PLAINTEXT://127.0.0.1:{sasl}",
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "connections.max.reauth.ms": 60_000,
        "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config": JAAS.format(
            'unsecuredLoginStringClaim_sub="broker"'
        ),
    }
    with running(KafkaServer(tmp_path_factory.mktemp("kafka"), plain, properties)):
        yield f"127.0.0.1:{sasl}"


@pytest.fixture
def endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenEndpoint) as server:
        server.status, server.forms = 200, []
        server.token, server.expires_in = unsigned_token, LIFETIME - 1
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def oidc(connect, address, client, endpoint):
    usual = {
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": "OAUTHBEARER",
        "sasl_oauthbearer_method": "oidc",
        "sasl_oauthbearer_client_id": "ann",
        "sasl_oauthbearer_client_secret": SECRET,
        "sasl_oauthbearer_scope": "kafka",
        "sasl_oauthbearer_extensions": "logicalCluster=lkc-1,identityPoolId=pool-2",
        "sasl_oauthbearer_token_endpoint_url": f"http://127.0.0.1:{endpoint.server_port}/token",
    }
    return lambda **settings: connect(address, client, **usual | settings)


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """Made-up credentials, and no other place in which the SDK might look for any."""
    for name in ("PROFILE", "SESSION_TOKEN", "ROLE_ARN", "WEB_IDENTITY_TOKEN_FILE", "REGION"):
        monkeypatch.delenv(f"AWS_{name}", raising=False)
    for kind in ("RELATIVE", "FULL"):
        monkeypatch.delenv(f"AWS_CONTAINER_CREDENTIALS_{kind}_URI", raising=False)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUPKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")


@pytest.fixture
def msk(connect, address, client, aws):
    login = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "AWS_MSK_IAM"}
    return lambda: connect(address, client, **login)


@pytest.fixture(autouse=True)
def no_secret_is_logged(caplog):
    caplog.set_level(logging.INFO)
    yield
    assert SECRET not in "".join(record.getMessage() for record in caplog.get_records("call"))


def outlive_a_token(cluster, opened, name):
    cluster.create_topic(name)
    source, sink = map(opened, cluster.transactional([f"{name}-unread"], f"{name}-writer"))
    plain, worker = opened(cluster.sink()), opened(Worker(cluster, name, name, None))
    for value in (b"first", b"later"):
        plain.send(name, None, value, ())
        plain.flush()
        until(lambda value=value: value in worker.values, worker.step_through_faults)
        expired = time.time() + LIFETIME * (value == b"first")
        until(lambda expired=expired: time.time() > expired, worker.step_through_faults)
    sink.send(name, None, b"in a transaction", ())
    sink.flush()
    source.rewind()


def test_oidc_tokens_are_fetched_and_renewed(oidc, endpoint, opened, name):
    outlive_a_token(oidc(), opened, name)
    assert endpoint.forms[-1] == {"grant_type": ["client_credentials"], "scope": ["kafka"]}


def test_a_wrong_secret_stops_at_once_and_an_outage_does_not(oidc, endpoint):
    with pytest.raises(StreamNBError, match=r"log in.*no token came.*401") as raised:
        oidc(sasl_oauthbearer_client_secret=f"{SECRET}!").sink()
    assert not isinstance(raised.value, Unavailable)
    assert SECRET not in str(raised.value)

    endpoint.status = 503
    cluster = oidc()
    with pytest.raises(Unavailable, match="503"):
        cluster.sink()
    endpoint.status = 200
    cluster.sink().close()
    with pytest.raises(StreamNBError, match=r"sasl\.oauthbearer\.client\.id"):
        oidc(sasl_oauthbearer_client_id="").sink()


def test_one_refusal_after_a_good_login_is_doubted(oidc, endpoint, name):
    def refused_token():
        return unsigned_token(iat=int(time.time()) + 100, exp=int(time.time()) + 200)

    endpoint.expires_in = 0
    cluster = oidc()
    cluster.create_topic(name)
    cluster.close()  # From now on, each request logs in anew.
    first = [refused_token()]
    endpoint.token = lambda: first.pop() if first else unsigned_token()
    cluster.create_topic(name)
    assert not first

    endpoint.token = refused_token
    with pytest.raises(StreamNBError, match="log in") as raised:
        cluster.create_topic(name)
    assert not isinstance(raised.value, Unavailable)


def test_msk_tokens_are_signed_and_renewed(msk, opened, name, monkeypatch):
    """Only Amazon's brokers can read its token, so this one gets it inside one that it can."""
    sign, signed = MSKAuthTokenProvider.generate_auth_token, []

    def sign_and_wrap(region):
        signed.append(sign(region)[0])
        return unsigned_token(aws=signed[-1]), (time.time() + LIFETIME - 1) * 1000

    monkeypatch.setattr(MSKAuthTokenProvider, "generate_auth_token", sign_and_wrap)
    outlive_a_token(msk(), opened, name)
    url = urlsplit(base64.urlsafe_b64decode(signed[-1] + "==").decode())
    assert url.hostname == "kafka.eu-west-1.amazonaws.com"
    assert parse_qs(url.query)["X-Amz-Credential"][0].startswith("MADEUPKEY/")


def test_what_msk_lacks_is_named(msk, monkeypatch):
    def refused(complaint):
        with pytest.raises(StreamNBError, match=complaint) as raised:
            msk().sink()
        assert not isinstance(raised.value, Unavailable)

    refused("log in")  # The token, as it is, reaches the broker.
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    refused("AWS gave no credentials")
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    refused("set AWS_REGION")
