"""Reads the definition of every object in a database, and tells cheaply whether any has changed."""

from collections.abc import Hashable
from importlib.resources import files

from everyrun.backends.postgres.address import Connection
from everyrun.records import Row

Objects = dict[Hashable, Row]
"""Rows of `SCHEMA`, by their kind and name."""

_SELDOM_CHANGED = """
    am amop amproc cast collation conversion default_acl event_trigger foreign_data_wrapper
    foreign_server language opclass operator opfamily publication publication_rel transform
    ts_config ts_dict ts_parser ts_template
"""
_SINCE_15 = "publication_namespace"
# Each with its indexed column that is 16384 or more for all but the built-in objects.
_DESCRIBED = {
    **dict.fromkeys(("attrdef", "class", "constraint", "enum", "extension", "policy"), "oid"),
    **dict.fromkeys(("proc", "rewrite", "trigger", "type"), "oid"),
    "attribute": "attrelid",
    "description": "objoid",
    "foreign_table": "ftrelid",
    "index": "indexrelid",
    "inherits": "inhrelid",
    "sequence": "seqrelid",
}
# These are not kept in the database's own catalogs, or only a superuser can read them there.
_BY_VALUE = """
    (SELECT concat(datdba, datacl, datconnlimit, datistemplate,
        shobj_description(oid, 'pg_database'),
        ARRAY(SELECT concat(setrole, setconfig) FROM pg_db_role_setting WHERE setdatabase = d.oid))
     FROM pg_database AS d WHERE datname = current_database()),
    (SELECT concat(count(*), ' ', sum(xmin::text::int8)) FROM pg_largeobject_metadata),
    ARRAY(SELECT m::text FROM pg_user_mappings AS m),
    ARRAY(SELECT concat(oid, ' ', xmin) FROM pg_namespace),
    (SELECT count(*) FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid >= 16384)
"""


class SchemaReader:
    """Use it with `search_path = pg_catalog`, so that names are spelt alike in every session."""

    def __init__(self, template: Connection) -> None:
        others = (_SELDOM_CHANGED + _SINCE_15 * (template.info.server_version >= 150000)).split()
        # Writing a catalog row gives it a new xmin, and deleting one lowers the count.
        counts = (
            f"(SELECT concat(count(*), ' ', sum(xmin::text::int8)) FROM pg_{catalog} "
            f"WHERE {column} >= 16384)"
            for catalog, column in (_DESCRIBED | dict.fromkeys(others, "oid")).items()
        )
        self._version = f"SELECT concat_ws(' ', {', '.join(counts)}, {_BY_VALUE})"
        selects = [
            f"SELECT tableoid, oid, to_jsonb(o.*) - 'oid' FROM pg_{name} AS o WHERE oid >= 16384"
            for name in others
        ]
        selects.append(
            "SELECT 'pg_user_mapping'::regclass, umid, to_jsonb(umoptions) FROM pg_user_mappings"
        )
        query = files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
        self._objects = query.replace("{others}", " UNION ALL ".join(selects))
        ((self._known,),) = template.execute(
            "SELECT ARRAY(SELECT oid FROM pg_class WHERE oid >= 16384 "
            "UNION ALL SELECT oid FROM pg_largeobject_metadata)::text"
        )

    def version(self, db: Connection) -> str:
        """A text that changes with any object, but not with a large object's contents."""
        return str(db.execute(self._version, prepare=True).fetchall()[0][0])

    def read(self, db: Connection) -> Objects:
        return {
            (kind, name): {"kind": kind, "name": name, "table": table, "definition": definition}
            for kind, name, table, definition in db.execute(self._objects, (self._known,))
        }
