"""Keys are removed, and nothing else is."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everyrun.records import redact, secrets_in


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("OPENAI_API_KEY", " sk-abc123def\n", "sk-abc123def"),
        ("HF_TOKEN", "hf_" + "a" * 30, "hf_" + "a" * 30),
        ("PGPASSWORD", "p@ss(w0rd)!", "p@ss(w0rd)!"),
        ("AZURE_OPENAI_KEY", "0123456789abcdef" * 2, "0123456789abcdef" * 2),
        ("DATABASE_URL", "postgresql://app:t0psecret@db/app", "t0psecret"),
    ],
)
def test_credentials_are_found_in_the_environment(name, value, secret):
    assert redact(f"<{secret}>", secrets_in({name: value})) == "<[redacted]>"


def test_placeholders_and_settings_are_not_credentials():
    environment = {
        "OLLAMA_API_KEY": "ollama",
        "OPENAI_API_KEY": "not-needed",
        "POSTGRES_PASSWORD": "postgres",
        "DB_PASSWORD": "12345678",
        "DATABASE_URL": "postgresql://postgres:postgres@db/app",
        "SECRETS_DIR": "/run/app-1",
        "AWS_SECRET_NAME": "retail-2026",
        "CACHE_KEY": "retail-v1",
        "MAX_TOKENS": "4096",
    }
    assert secrets_in(environment) == ()


def test_a_key_that_holds_another_is_removed_whole():
    secrets = secrets_in({"A_API_KEY": "sk-12345678", "B_API_KEY": "sk-12345678-tail"})
    assert redact("sk-12345678-tail", secrets) == "[redacted]"


def test_a_url_loses_its_password_and_key_and_nothing_else():
    assert (
        redact("https://me:pw@host/v1?a=1&api-key=abcdefgh&b=2", ())
        == "https://me:[redacted]@host/v1?a=1&api-key=[redacted]&b=2"
    )
    for text in ("http://host:8080?email=a@b.test", "http://host:80/@ana", "see ?key=abcdefgh"):
        assert redact(text, ()) == text


PIECES = ["\\", '"', "\n", "é", "n", "abc12345", "00e9", "x://a:", "@", "?key=", "abcdefgh"]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join), max_size=3))
def test_redacted_json_is_still_json_of_the_same_shape(texts):
    secrets = ("00e9abc12345", "nabc12345")
    redacted = redact(json.dumps(texts), secrets)
    assert len(json.loads(redacted)) == len(texts)
    assert not any(secret in redacted for secret in secrets)
