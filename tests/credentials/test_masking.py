"""Credentials are masked, and nothing else is."""

import json
import shlex
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everyrun.credentials import known_secrets, redact, remember_secrets
from everyrun.credentials.masking import remember_suite


@pytest.fixture
def suite_loaded():
    remember_suite("shop", lambda: ["Cancel the pending order.", "--password sunshine"])


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("OPENAI_API_KEY", " sk-abc123def\n", "sk-abc123def"),
        ("HF_TOKEN", "hf_" + "a" * 30, "hf_" + "a" * 30),
        ("AZURE_OPENAI_KEY", "0123456789abcdef" * 2, "0123456789abcdef" * 2),
        ("PGPASSWORD", "p@ss(w0rd)!", "p@ss(w0rd)!"),
        ("PGPASSWORD", "swordfish", "swordfish"),
        ("PGPASSWORD", "sunshine", "sunshine"),
        ("DB_PASS", "x9q", "x9q"),
        ("DB_PASS", "$ecret", "$ecret"),
        ("DB_PASS", "Xk{9f}3L", "Xk{9f}3L"),
        ("DBPASS", "48211907", "48211907"),
        ("MYSQL_PWD", "hunter2", "hunter2"),
        ("smtp_passwd", "Tr0ub4dor 3&x", "Tr0ub4dor 3&x"),
        ("DB_PASSWORD_READONLY", "sésame", "sésame"),
        ("API_KEY_OF_TEAM", "ab-12.cd34", "ab-12.cd34"),
        ("MONGO_URI", "mongodb://app:s3/cret@db/app", "s3/cret"),
        ("MYSQL", "app:s3cretpw@tcp(db:3306)/app", "s3cretpw"),
        ("REDISCLI_AUTH", "opensesame", "opensesame"),
        ("NEO4J_AUTH", "neo4j/opensesame", "opensesame"),
        ("DATABASE_URL", "postgresql://app:t0psecret@db/app", "t0psecret"),
        ("DATABASE_URL", "postgresql://app:p%40ss%2Fw0rd@db/app", "p@ss/w0rd"),
        ("DATABASE_URL", "postgresql://app:p@ssw0rd@db/app", "p@ssw0rd"),
        ("CACHE", "redis://:swordfish@cache", "swordfish"),
        ("JDBC", "jdbc:postgresql://db/app?user=a&password=swordfish&ssl=1", "swordfish"),
        ("DSN", "host=db password=a&b;c9 dbname=app", "a&b;c9"),
        ("DSN", r"host=db password='it\'s a w0rd' dbname=app", "it's a w0rd"),
        ("ODBC", "Server=db;Uid=sa;Pwd={a;b=9c};", "a;b=9c"),
        ("ODBC", "Server=db;Password=swordfish;User Id=sa", "swordfish"),
        ("HEADERS", "team=a,Authorization=Bearer abc123def,x=1", "abc123def"),
        ("CONFIG", '{"db": {"password": "two words"}}', "two words"),
        ("PRIVATE_KEY", f"-----BEGIN KEY-----\n{'Ab1' * 9}\n-----END KEY-----", "Ab1" * 9),
    ],
)
def test_credentials_are_found_in_variables(name, value, secret, monkeypatch, suite_loaded):
    monkeypatch.setenv(name, value)
    known_secrets()
    for spelt in (secret, quote(secret, safe=""), json.dumps(secret)[1:-1], repr(secret)[1:-1]):
        assert redact(f"<{spelt}>") == "<[redacted]>"


@pytest.mark.parametrize("secret", ["Zq81mm2Lp7", "abc", "postgres", "pending", "it's a $ecret"])
@pytest.mark.parametrize(
    "words",
    [
        ["--api-key", "{}"],
        ["--db-password={}"],
        ["--token", "{}"],
        ["DB_PASS={}", "node"],
        ["-H", "Authorization: Bearer {}"],
        ["--header", "X-Api-Key: {}"],
        ["-u", "ana:{}"],
        ["sh", "-c", "run --password {q} now"],
        ["--config", '{{"apiKey": "{}"}}'],
    ],
)
def test_credentials_are_found_in_a_command(words, secret):
    words = [word.format(secret, q=shlex.quote(secret)) for word in words]
    command = shlex.join(["agent", *words, "--port", "8000"])
    remember_secrets(command)
    shown = redact(command)
    assert secret[-3:] not in shown
    assert shown.startswith("agent ")
    assert shown.endswith(" --port 8000")


def test_settings_are_not_credentials():
    before = known_secrets().sources
    remember_secrets(
        {
            "PWD": "/home/ana/shop2",
            "SECRETS_DIR": "/run/app-1",
            "AWS_SECRET_NAME": "retail-2026",
            "CACHE_KEY": "retail-v1",
            "MAX_TOKENS": "4096",
            "PASSWORD_MIN_LENGTH": "12",
            "PASSWORD_POLICY": "strong",
            "USE_AUTH": "true",
            "COMPASS": "north",
            "DB_PASSWORD": "${OTHER}",
            "GOOGLE_APPLICATION_CREDENTIALS": "/home/ana/keys/service-account.json",
            "COMMAND": "agent -p 8000 --max-tokens 900 --token-file a.txt --key order-7 -print",
        }
    )
    assert known_secrets().sources == before


@pytest.mark.parametrize("word", ["postgres", "not-needed", "user", "12345678", "ab", "pending"])
def test_an_ordinary_word_is_masked_only_as_a_password(word, suite_loaded):
    remember_secrets({"PGPASSWORD": word})
    assert redact(f'status "{word}", said {word}.') == f'status "{word}", said {word}.'
    assert redact(f"PGPASSWORD={word} x://a:{word}@b") == "PGPASSWORD=[redacted] x://a:[redacted]@b"


def test_a_plain_word_is_masked_whole_and_only_where_a_suite_ran():
    remember_secrets({"PGPASSWORD": "fish", "PIN_SECRET": "4821"})
    text = r"fish, fishing, a\nfish, 4821, 14821, 4821.50"
    assert redact(text) == text
    remember_suite("shop", list)
    assert redact(text) == r"[redacted], fishing, a\n[redacted], [redacted], 14821, 4821.50"


def test_a_key_that_holds_another_is_removed_whole():
    remember_secrets({"A_API_KEY": "sk-12345678", "B_API_KEY": "sk-12345678-tail"})
    assert redact("sk-12345678-tail") == "[redacted]"


def test_what_is_left_of_a_key_that_was_cut_short_is_masked():
    remember_secrets({"A_API_KEY": "Zq81mm2Lp7aaBB99"})
    assert redact("got Zq81mm2Lp… and ...p7aaBB99!") == "got [redacted]… and ...[redacted]!"


def test_text_loses_what_it_marks_as_a_password_and_nothing_else():
    assert (
        redact("https://me:pw@host/v1?a=1&api-key=abcdefgh&b=2")
        == "https://me:[redacted]@host/v1?a=1&api-key=[redacted]&b=2"
    )
    assert redact("host=db password=abc user=me") == "host=db password=[redacted] user=me"
    assert redact("Authorization: Basic YW5hOnB3") == "Authorization: Basic [redacted]"
    for text in (
        *("http://host:8080?email=a@b.test", "http://host:80/@ana", "x://a?key=order-1234"),
        *("x://USER:PASSWORD@HOST", "x://app:${DB_PASS}@db"),
    ):
        assert redact(text) == text


PIECES = ["\\", '"', "\n", "é", "n", "abc12345", "00e9", "x://a:", "@", "?pwd=", "host=", "…"]


@pytest.mark.slow
@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join), max_size=3))
def test_redacted_json_is_still_json_of_the_same_shape(texts):
    secrets = ("00e9abc12345", "nabc12345")
    redacted = redact(json.dumps(texts), secrets)
    assert len(json.loads(redacted)) == len(texts)
    assert not any(secret in redacted for secret in secrets)


def test_only_a_url_that_may_hold_a_credential_is_searched():
    assert not known_secrets().may_be_in('{"model":"compat/m@http://127.0.0.1:80/v1","to":"a@b"}')
    for text in (
        *("x://a:é\x01b@host", "x://a?PassWord=1", "x://a?b=1&PWD=1", "x://a?Api-Key=abcdefgh"),
        *("x://a?access_token=abcdefgh", "x://a?client_secret=abcdefgh", "x://a?passwD=1"),
    ):
        assert redact(text) != text
        assert known_secrets().may_be_in(json.dumps(text))
