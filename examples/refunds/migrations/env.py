import os

from alembic import context
from sqlalchemy import NullPool, create_engine

# everyrun points DATABASE_URL at the template while the setup runs.
with create_engine(os.environ["DATABASE_URL"], poolclass=NullPool).connect() as connection:
    context.configure(connection=connection)
    with context.begin_transaction():
        context.run_migrations()
