import pytest

from everyrun.processes import Variables
from everyrun.records import InputError

COPY = {"db_url": "postgresql://trial@127.0.0.1:7000/copy"}


@pytest.fixture
def variables(monkeypatch):
    monkeypatch.setenv("SERVER", "postgresql://admin@127.0.0.1:6000/postgres")
    monkeypatch.setenv("DATABASE_URL", "postgres://app@db.test/shop")
    monkeypatch.delenv("PGPORT", raising=False)
    return Variables("postgres", where="suite.yaml:1", server_url="${SERVER}")


@pytest.mark.parametrize(
    ("given", "found"),
    [
        ("cockroachdb://app@127.0.0.1:6000/shop", "cockroachdb:COPY"),
        ("cockroachdb+psycopg://app:p@ss@LOCALHOST:6000/shop", "cockroachdb+psycopg:COPY"),
        ("ecto://app@db.test/shop", "ecto:COPY"),
        ("ecto://db.test:5432/shop?ssl=true", "ecto:COPY"),
        ("jdbc:yugabytedb://other.test:1,[::1]:6000/shop", "jdbc:yugabytedb:COPY"),
        ("redshift:///shop?host=db.test", "redshift:COPY"),
        ('["pg://db.test/shop", "redis://db.test/0"]', '["pg:COPY", "redis://db.test/0"]'),
    ],
)
def test_any_url_of_the_users_server_names_the_copy(variables, monkeypatch, given, found):
    monkeypatch.setenv("SHOP", given)

    copy = COPY["db_url"].removeprefix("postgresql:")
    assert variables.for_process(COPY)["SHOP"] == found.replace("COPY", copy)
    assert "everyrun_needs_isolate" in variables.overrides({})["SHOP"]


@pytest.mark.parametrize(
    "given",
    [
        "https://db.test/shop",
        "redis://db.test/0",
        "ecto://db.test:6000/shop",
        "ecto://other.test/shop",
        "unix:///run/app.sock",
    ],
)
def test_a_url_of_another_server_is_left_alone(variables, monkeypatch, given):
    monkeypatch.setenv("SHOP", given)

    assert variables.for_process(COPY)["SHOP"] == given


def test_a_dotenv_with_another_url_of_its_own_server_is_refused(variables, tmp_path):
    (tmp_path / ".env").write_text("SHOP=ecto://far.test/a\nDATABASE_URL=postgres://far.test/a\n")

    with pytest.raises(InputError, match="SHOP names a database"):
        variables.read_env_files([tmp_path])
