"""`everyrun init --from-db` inside a Django, Alembic or Prisma project."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from textwrap import dedent

import pytest
from support.suites import cli

from everyrun.files import read_yaml

EXAMPLES = Path(__file__).parents[2] / "examples"
SHOP = EXAMPLES / "django-shop"

LOAN = """
    import datetime, uuid
    from django.utils import timezone

    def in_a_month():
        return timezone.now() + datetime.timedelta(30)

    class Stamped(models.Model):
        touched = models.DateTimeField(auto_now=True, db_column="seen")
        class Meta:
            abstract = True

    class Loan(Stamped):
        reference = models.CharField(max_length=36, default=uuid.uuid4)
        date_joined = models.DateTimeField(default=timezone.now)
        starts = models.DateTimeField(default=timezone.now)
        due_date = models.DateTimeField(default=in_a_month)
        date_of_birth = models.DateField(default=datetime.date.today)
        date_created = models.DateField()
        class Meta:
            db_table = "loans"
"""
ALEMBIC = {
    "alembic.ini": "[alembic]\nscript_location = db\nprepend_sys_path = .\npath_separator = os\n",
    "models.py": """
        from datetime import UTC, datetime, timedelta
        from uuid import uuid4
        from sqlalchemy import Column, DateTime, MetaData, Table, Text, func, text

        metadata = MetaData()
        loans = Table(
            "loans", metadata,
            Column("code", Text, primary_key=True, default=lambda: uuid4().hex),
            Column("added", DateTime, default=lambda: datetime.now(UTC)),
            Column("placed", DateTime, default=func.now()),
            Column("touched", DateTime, onupdate=datetime.now),
            Column("touched_by", Text, onupdate=lambda: "me"),
            Column("starts", DateTime, default=datetime.now),
            Column("due_date", DateTime, default=lambda: datetime.now() + timedelta(30)),
            Column("ends", DateTime, onupdate=text("datetime('now', '+1 day')")),
        )
    """,
    "db/env.py": """
        import os
        from alembic import context
        from sqlalchemy import create_engine
        import models

        with create_engine(ADDRESS).begin() as connection:
            context.configure(connection=connection, target_metadata=models.metadata)
            context.run_migrations()
    """,
    "db/versions/first.py": """
        from alembic import op
        import models

        revision, down_revision = "1", None

        def upgrade():
            models.metadata.tables["loans"].create(op.get_bind())
    """,
}
PRISMA = """
    datasource db {
      provider = "sqlite"
      url      = env("SHOP_URL") // url = "file:old.db"
    }

    model Loan {
      id       String   @id @default(cuid())
      added    DateTime @default(now()) @map("added_on")
      touched  DateTime @updatedAt
      dueDate  DateTime @default(now())
      born     DateTime // @updatedAt
      note     String   @default("see http://x/} @updatedAt")
      @@map(name: "loans")
    }

    model Session {
      sessionToken String @id
    }

    model TherapySession {
      patient String @id
      @@map("therapy_sessions")
    }
"""
PRISMA_SQL = """
    CREATE TABLE loans (id TEXT PRIMARY KEY, added_on, touched, dueDate, born, note);
    CREATE TABLE "Session" (sessionToken TEXT PRIMARY KEY);
    CREATE TABLE therapy_sessions (patient TEXT PRIMARY KEY);
"""


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{tmp_path}/own.db")
    return tmp_path


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with Path(name).open("a") as file:
            file.write(dedent(text))


def python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def execute(script):
    with closing(sqlite3.connect("own.db")) as db:
        db.executescript(script)


def init(*flags):
    """The command's JSON, and the suite that it wrote. The user's database must be as it was."""
    before = Path("own.db").read_bytes()
    result = cli("init", "evals", "--from-db", "own.db", "--json", *flags)
    assert result.status == 0, result.err
    assert Path("own.db").read_bytes() == before
    return result.json, read_yaml(Path("evals/suite.yaml")).data


def assert_works():
    before = Path("own.db").read_bytes()
    result = cli("check", "evals", "--no-mutants")
    assert result.status == 0, result.out + result.err
    assert Path("own.db").read_bytes() == before


@pytest.fixture
def shop(root):
    shutil.copytree(SHOP / "shop", root / "shop")
    shutil.copy(SHOP / "manage.py", root)
    execute("CREATE TABLE shop_order (id INTEGER PRIMARY KEY, date_updated)")


def alembic(address):
    write({name: text.replace("ADDRESS", address) for name, text in ALEMBIC.items()})
    python("-m", "alembic", "upgrade", "head")


@pytest.mark.slow
def test_djangos_own_timestamps_are_ignored_and_business_dates_are_not(shop, monkeypatch):
    monkeypatch.setenv("SECRET_KEY", "hunter2hunter2")
    settings = """
        import os
        SECRET_KEY = os.environ["SECRET_KEY"]
        INSTALLED_APPS += ["django.contrib.sessions"]
    """
    write({"shop/models.py": LOAN, "shop/settings.py": settings})
    execute("DROP TABLE shop_order; CREATE TABLE leftover (id INTEGER PRIMARY KEY)")
    python("manage.py", "makemigrations")
    python("manage.py", "migrate")

    starter, suite = init()

    assert {entry for entry in starter["suggested"] if not entry.endswith(".id")} == {
        *("django_migrations", "django_session", "shop_order.date_updated"),
        *("shop_refund.date_created", "loans.seen", "loans.reference", "loans.date_joined"),
    }
    assert (suite["backend"]["ignore"], starter["uncertain"]) == (
        starter["suggested"],
        ["loans.starts"],
    )
    assert (suite["isolate"], suite["env"]) == (True, {"DJANGO_SETTINGS_MODULE": "shop.settings"})
    command = ["python", "manage.py", "migrate", "--skip-checks"]
    assert suite["backend"]["setup"] == [
        {"command": command, "cwd": "..", "env": {"SECRET_KEY": "${SECRET_KEY}"}}
    ]
    assert starter["warnings"] == ["No migration creates these, so they are left out: leftover."]
    assert_works()


@pytest.mark.slow
@pytest.mark.parametrize("alias", ["default", "reports"])
def test_django_is_not_migrated_if_its_settings_hold_an_address(shop, alias):
    own = "{'ENGINE': 'django.db.backends.sqlite3', 'NAME': 'own.db'}"
    write({"shop/settings.py": f"DATABASES[{alias!r}] = {own}"})
    starter, suite = init()
    assert suite["backend"]["setup"] == ["schema.sql"]
    assert "shop_order.date_updated" in starter["suggested"]
    assert "could write to your own database" in starter["warnings"][0]


def test_a_project_cannot_write_to_sqlite_while_it_is_read(shop):
    code = "import sqlite3; sqlite3.connect('own.db').execute('DROP TABLE shop_order')"
    write({"shop/settings.py": code})
    starter, suite = init()
    assert (starter["project"], suite["backend"]["setup"]) == (None, ["schema.sql"])
    assert "connects to a database or a server as it loads" in starter["warnings"][0]


def test_a_project_cannot_write_to_postgres_while_it_is_read(shop, role):
    url = role.create_database(f"{role.name}_shop", "CREATE TABLE shop_order (id int)")
    connect = f"import psycopg; psycopg.connect({url!r}, autocommit=True)"
    write({"shop/settings.py": f"{connect}.execute('DROP TABLE shop_order')"})
    result = cli("init", "evals", "--from-db", url, "--project", ".")
    assert (result.status, "as it loads" in result.err) == (2, True)
    assert role.password not in result.err
    assert cli("init", "evals", "--from-db", url).status == 0
    assert "shop_order" in Path("evals/schema.sql").read_text()


@pytest.mark.slow
def test_sqlalchemys_defaults_are_read_and_its_variable_is_set(root, monkeypatch):
    monkeypatch.setenv("SHOP_DB", f"sqlite:///{root}/own.db")
    alembic("os.environ['SHOP_DB']")
    starter, suite = init()
    columns = (f"loans.{name}" for name in ("code", "added", "placed", "touched"))
    assert starter["suggested"] == ["alembic_version", *columns]
    assert starter["uncertain"] == ["loans.starts"]
    assert suite["env"] == {"SHOP_DB": "{db_url}"}
    assert "alembic" in suite["backend"]["setup"][0]["command"]
    monkeypatch.delenv("SHOP_DB")
    assert_works()


@pytest.mark.slow
def test_alembic_is_not_run_if_it_holds_an_address_though_the_application_does_not():
    alembic("'sqlite:///own.db'")
    engine = "import os, sqlalchemy; engine = sqlalchemy.create_engine(os.environ['DATABASE_URL'])"
    write({"models.py": engine})
    starter, suite = init()
    assert (starter["project"], suite["backend"]["setup"]) == ("Alembic", ["schema.sql"])


def test_the_alembic_example_is_recognised_on_postgres(role, monkeypatch):
    url = role.create_database(f"{role.name}_shop")
    monkeypatch.setenv("DATABASE_URL", url)
    python("-m", "alembic", "-c", EXAMPLES / "refunds" / "alembic.ini", "upgrade", "head")
    result = cli("init", "evals", "--from-db", url, "--project", EXAMPLES / "refunds", "--json")
    assert (result.json["project"], result.json["warnings"]) == ("Alembic", [])
    assert not any(role.password in path.read_text() for path in Path("evals").glob("[!.]*"))
    assert cli("check", "evals", "--no-mutants").status == 0


def prisma(schema=PRISMA, **more):
    write({"prisma/schema.prisma": schema, "prisma/migrations/1/migration.sql": PRISMA_SQL, **more})
    execute(PRISMA_SQL)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_prisma_schema_is_read_without_its_comments_and_strings(newline):
    prisma(PRISMA.replace("\n", newline))
    starter, suite = init()
    assert starter["suggested"] == ["Session", "loans.id", "loans.added_on", "loans.touched"]
    assert starter["uncertain"] == ["loans.dueDate"]
    assert suite["env"] == {"SHOP_URL": "file:{db_path}"}
    assert suite["backend"]["setup"][0]["command"][-3:] == ["prisma", "migrate", "deploy"]


@pytest.mark.parametrize(
    ("source", "migrates"),
    [
        ("{ url: env('SHOP_URL') }", True),
        ('{ url: process.env["SHOP_URL"] }', True),
        ("{ url: 'file:own.db' }", False),
        ("{ url: env('SHOP_URL'), directUrl: 'file:own.db' }", False),
        ("{ url }", False),
        ("{ url: process.env.CI ? 'file:ci.db' : 'file:own.db' }", False),
    ],
)
def test_prisma_is_run_only_if_every_address_is_a_variable(source, migrates):
    config = f"export default defineConfig({{ schema: 'prisma', datasource: {source} }})"
    prisma(PRISMA[PRISMA.index("    model") :], **{"prisma.config.ts": config})
    assert (init()[1]["backend"]["setup"] != ["schema.sql"]) == migrates


def test_a_model_that_no_migration_creates_keeps_the_schema_file():
    prisma(f"{PRISMA}\nmodel Fine {{\n id Int @id\n}}")
    execute("CREATE TABLE Fine (id INTEGER PRIMARY KEY)")
    starter, suite = init()
    assert (suite["backend"]["setup"], "Fine" in starter["warnings"][0]) == (["schema.sql"], True)


def test_another_databases_project_is_not_used():
    write({"prisma/schema.prisma": PRISMA})
    execute("CREATE TABLE rooms (name)")
    starter, _ = init()
    assert (starter["project"], "none of the project's tables" in starter["warnings"][0]) == (
        None,
        True,
    )


def test_what_may_be_business_data_is_only_a_comment():
    execute("""
        CREATE TABLE budgets (year INTEGER PRIMARY KEY, date_of_birth,
            due_date DEFAULT CURRENT_DATE, placed DEFAULT (date('now', '+30 days')),
            note DEFAULT 'nextval');
        CREATE TABLE bird_migrations (species);
        CREATE TABLE safety_audits (site);
        CREATE TABLE checkpoints (road);
        CREATE TABLE sessions (session_key, speaker);
    """)
    starter, suite = init()
    assert suite["backend"]["ignore"] == []
    assert set(starter["uncertain"]) == {
        *("bird_migrations", "safety_audits", "checkpoints"),
        *("budgets.year", "budgets.due_date", "budgets.placed"),
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--from-db", "own.db", "--project", "."], "no manage.py, alembic.ini or Prisma schema"),
        (["--project", "."], "Add --from-db"),
    ],
)
def test_a_named_project_that_cannot_be_used_writes_nothing(flags, message):
    execute("CREATE TABLE rooms (name)")
    result = cli("init", "evals", *flags)
    assert (result.status, message in result.err, Path("evals").exists()) == (2, True, False)


def test_a_setup_commands_folder_must_exist():
    prisma()
    init()
    suite = Path("evals/suite.yaml")
    suite.write_text(suite.read_text().replace('cwd: ".."', "cwd: nowhere"))
    assert "there is no folder" in cli("check", "evals").err
