-- Every object of a database as (kind, name, table, definition), with nothing that differs between
-- two copies. $1 holds the ids of the template's relations and large objects.
WITH RECURSIVE schemas AS (
    SELECT oid, CASE nspname WHEN 'public' THEN '' ELSE nspname || '.' END AS prefix
    FROM pg_namespace WHERE nspname !~ '^(pg_(toast|temp_)|_everyrun$)'
),
named AS (
    SELECT c.*, prefix || relname AS name
    FROM pg_class AS c JOIN schemas ON schemas.oid = relnamespace WHERE c.oid >= 16384
),
-- An index and a column's sequence belong to their table, and a partition to its parent.
parents (child, parent) AS (
    SELECT indexrelid, indrelid FROM pg_index WHERE indexrelid >= 16384
    UNION ALL
    SELECT objid, refobjid FROM pg_depend JOIN pg_sequence ON seqrelid = objid
    WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype IN ('a', 'i')
    UNION ALL
    SELECT inhrelid, inhparent FROM pg_inherits JOIN named ON oid = inhrelid
    WHERE relispartition AND relkind NOT IN ('i', 'I')
),
roots (member, root) AS (
    SELECT oid, CASE WHEN relkind IN ('r', 'p', 'f') THEN name END FROM named
    WHERE oid NOT IN (SELECT child FROM parents)
    UNION ALL
    SELECT child, root FROM roots JOIN parents ON parent = member
),
relations AS MATERIALIZED (SELECT named.*, root FROM named JOIN roots ON member = oid),
columns AS (
    SELECT a.*, name || '.' || attname AS name, root, relowner,
           lag(attname) OVER (PARTITION BY attrelid ORDER BY attnum) AS previous
    FROM relations JOIN pg_attribute AS a ON attrelid = oid
    WHERE attnum > 0 AND NOT attisdropped AND relkind NOT IN ('i', 'I', 'S')
),
functions AS (
    SELECT p.*, format('%s%s(%s)', prefix, proname, oidvectortypes(proargtypes)) AS name
    FROM pg_proc AS p JOIN schemas ON schemas.oid = pronamespace WHERE p.oid >= 16384
),
types AS (
    SELECT t.*, prefix || typname AS name FROM pg_type AS t JOIN schemas ON schemas.oid = typnamespace
    WHERE t.oid >= 16384 AND typrelid = 0 AND (typcategory <> 'A' OR typtype = 'd')
),
-- A new one's id differs from copy to copy, so it goes by its contents.
large_objects AS (
    SELECT *, CASE WHEN oid = ANY ($1::oid[]) THEN oid::text ELSE
        format('new %s %s', contents, row_number() OVER (PARTITION BY contents ORDER BY oid)) END AS name
    FROM (
        SELECT *, CASE WHEN pg_has_role(lomowner, 'USAGE') AND coalesce(
            lomacl @> makeaclitem(lomowner, lomowner, 'SELECT', false), true
        ) THEN left(encode(sha256(lo_get(oid)), 'hex'), 32) ELSE 'unreadable' END AS contents
        FROM pg_largeobject_metadata
    ) AS hashed
),
owned (name, root, owner, acl, acl_kind) AS (
    -- The grants on a new table come with it, as from default privileges.
    SELECT name, CASE WHEN oid <> ALL ($1) THEN root END, relowner, relacl,
           CASE relkind WHEN 'S' THEN 's' ELSE 'r' END
    FROM relations WHERE relkind NOT IN ('i', 'I')
    UNION ALL SELECT 'column ' || name, NULL, relowner, attacl, 'c' FROM columns WHERE attacl <> '{}'
    UNION ALL SELECT name, NULL, proowner, proacl, 'f' FROM functions
    UNION ALL SELECT 'type ' || name, NULL, typowner, typacl, 'T' FROM types
    UNION ALL SELECT 'large object ' || name, NULL, lomowner, lomacl, 'L' FROM large_objects
    UNION ALL SELECT 'schema ' || nspname, NULL, nspowner, nspacl, 'n'
    FROM pg_namespace JOIN schemas USING (oid)
    UNION ALL SELECT 'the database', NULL, datdba, datacl, 'd'
    FROM pg_database WHERE datname = current_database()
),
roles (oid, name) AS (
    SELECT oid, CASE rolname WHEN session_user THEN 'SESSION_USER' ELSE quote_ident(rolname) END
    FROM pg_roles UNION ALL SELECT 0, 'PUBLIC'
),
-- Objects that are seldom changed go by their catalog rows, which can hold passwords.
others (catalog, oid, fields) AS (
    {others}
)

SELECT CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'S' THEN 'sequence'
            WHEN 'i' THEN 'index' WHEN 'I' THEN 'index' WHEN 'c' THEN 'type' ELSE 'table' END,
       name, root, concat_ws(' ',
    CASE relpersistence WHEN 'u' THEN 'UNLOGGED' END,
    CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(r.oid) END,
    CASE WHEN NOT relispopulated THEN 'WITH NO DATA' END,
    CASE relkind WHEN 'p' THEN 'PARTITION BY ' || pg_get_partkeydef(r.oid) END,
    (SELECT 'INHERITS ' || string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno)
     FROM pg_inherits WHERE inhrelid = r.oid),
    pg_get_expr(relpartbound, r.oid),
    (SELECT concat_ws(' ', pg_get_indexdef(indexrelid), CASE WHEN NOT indisvalid THEN 'INVALID' END,
        CASE WHEN indisclustered THEN 'CLUSTER' END,
        CASE WHEN indisreplident THEN 'REPLICA IDENTITY' END) FROM pg_index WHERE indexrelid = r.oid),
    (SELECT format('AS %s START %s INCREMENT %s MINVALUE %s MAXVALUE %s CACHE %s%s',
        seqtypid::regtype, seqstart, seqincrement, seqmin, seqmax, seqcache,
        CASE WHEN seqcycle THEN ' CYCLE' END) || coalesce(' OWNED BY ' || root, '')
     FROM pg_sequence WHERE seqrelid = r.oid),
    (SELECT format('FOREIGN %s', ftoptions) FROM pg_foreign_table WHERE ftrelid = r.oid),
    CASE WHEN relrowsecurity THEN 'ENABLE ROW LEVEL SECURITY' END,
    CASE WHEN relforcerowsecurity THEN 'FORCE ROW LEVEL SECURITY' END,
    CASE WHEN relkind IN ('r', 'p') AND relreplident <> 'd'
         THEN format('REPLICA IDENTITY %s', relreplident) END,
    (SELECT 'WITH (' || string_agg(o, ', ' ORDER BY o) || ')' FROM unnest(reloptions) AS o),
    (SELECT 'TABLESPACE ' || spcname FROM pg_tablespace WHERE oid = reltablespace))
FROM relations AS r

UNION ALL
SELECT 'rows of', name, name, substring(query_to_xml(format(
    'SELECT count(*) || '' rows, checksum '' || left(md5(concat(
        sum(hashtextextended(ROW(t.*)::text COLLATE "C", 0)))), 16) AS summary FROM %s AS t',
    oid::regclass), false, true, '')::text FROM '<summary>(.*)</summary>')
FROM relations WHERE relkind = 'm' AND relispopulated
AND has_table_privilege(oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')

UNION ALL
SELECT 'column', name, root, concat_ws(' ', format_type(atttypid, atttypmod),
    CASE WHEN attcollation <> typcollation THEN 'COLLATE ' || attcollation::regcollation END,
    CASE WHEN attnotnull THEN 'NOT NULL' END,
    CASE attgenerated WHEN '' THEN 'DEFAULT ' WHEN 's' THEN 'STORED AS ' ELSE 'VIRTUAL AS ' END
        || pg_get_expr(adbin, adrelid),
    CASE attidentity WHEN 'a' THEN 'ALWAYS AS IDENTITY' WHEN 'd' THEN 'AS IDENTITY' END,
    CASE WHEN attstorage <> typstorage THEN format('STORAGE %s', attstorage) END,
    'AFTER ' || quote_ident(previous))
FROM columns JOIN pg_type ON pg_type.oid = atttypid
LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum

UNION ALL
SELECT 'constraint', coalesce(r.name, t.name) || '.' || conname, root, pg_get_constraintdef(c.oid)
    || CASE WHEN c.oid IN (SELECT tgconstraint FROM pg_trigger WHERE tgenabled <> 'O')
            THEN ' DISABLED' ELSE '' END
FROM pg_constraint AS c LEFT JOIN relations AS r ON r.oid = conrelid
LEFT JOIN types AS t ON t.oid = contypid
WHERE contype NOT IN ('n', 't') AND coalesce(r.name, t.name) IS NOT NULL

UNION ALL
SELECT 'trigger', name || '.' || tgname, root, pg_get_triggerdef(t.oid)
    || CASE tgenabled WHEN 'D' THEN ' DISABLED' WHEN 'R' THEN ' REPLICA' WHEN 'A' THEN ' ALWAYS' ELSE '' END
FROM pg_trigger AS t JOIN relations ON relations.oid = tgrelid
WHERE NOT tgisinternal AND tgfoid IS DISTINCT FROM to_regprocedure('_everyrun.note()')

UNION ALL
SELECT 'rule', name || '.' || rulename, root, pg_get_ruledef(w.oid)
    || CASE ev_enabled WHEN 'D' THEN ' DISABLED' WHEN 'R' THEN ' REPLICA' WHEN 'A' THEN ' ALWAYS' ELSE '' END
FROM pg_rewrite AS w JOIN relations ON relations.oid = ev_class WHERE rulename <> '_RETURN'

UNION ALL
SELECT 'policy', name || '.' || polname, root, concat_ws(' ',
    CASE WHEN NOT polpermissive THEN 'AS RESTRICTIVE' END,
    'FOR', CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                       WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
    'TO', (SELECT string_agg(name, ', ' ORDER BY name) FROM roles WHERE oid = ANY (polroles)),
    'USING ' || pg_get_expr(polqual, polrelid), 'WITH CHECK ' || pg_get_expr(polwithcheck, polrelid))
FROM pg_policy JOIN relations ON relations.oid = polrelid

UNION ALL
SELECT 'function', name, NULL, CASE WHEN prokind <> 'a' THEN pg_get_functiondef(oid) ELSE (
    SELECT concat_ws(' ', 'AGGREGATE', aggtransfn, aggfinalfn, aggtranstype::regtype, agginitval)
    FROM pg_aggregate WHERE aggfnoid = functions.oid) END
FROM functions

UNION ALL
SELECT 'type', name, NULL, concat_ws(' ',
    CASE typtype WHEN 'd' THEN 'DOMAIN ' || format_type(typbasetype, typtypmod) END,
    CASE WHEN typnotnull THEN 'NOT NULL' END, 'DEFAULT ' || typdefault,
    (SELECT 'ENUM ' || string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
     FROM pg_enum WHERE enumtypid = types.oid),
    (SELECT 'RANGE ' || rngsubtype::regtype FROM pg_range WHERE rngtypid = types.oid))
FROM types

UNION ALL SELECT 'schema', nspname::text, NULL, '' FROM pg_namespace JOIN schemas USING (oid)
UNION ALL SELECT 'extension', extname::text, NULL, 'VERSION ' || quote_literal(extversion) FROM pg_extension
UNION ALL SELECT 'large object', name, NULL, contents FROM large_objects

UNION ALL
SELECT 'grants on', owned.name, root, concat_ws('; ', 'OWNER ' || roles.name, (
    SELECT string_agg(granted, '; ' ORDER BY granted) FROM (
        SELECT string_agg(privilege_type || CASE WHEN is_grantable THEN '*' ELSE '' END, ', '
                          ORDER BY privilege_type) || ' TO ' || roles.name
        FROM aclexplode(coalesce(acl, usual)) JOIN roles ON oid = grantee GROUP BY roles.name
    ) AS grants (granted)))
FROM owned JOIN roles ON oid = owner, acldefault(acl_kind::"char", owner) AS usual
WHERE roles.name <> 'SESSION_USER' OR NOT (acl @> usual AND usual @> acl)

UNION ALL
SELECT 'setting', concat_ws(' for ', split_part(setting, '=', 1), nullif(roles.name, 'PUBLIC')),
       NULL, quote_literal(substr(setting, strpos(setting, '=') + 1))
FROM pg_db_role_setting JOIN roles ON oid = setrole, unnest(setconfig) AS setting
WHERE setdatabase = (SELECT oid FROM pg_database WHERE datname = current_database())

UNION ALL
SELECT 'options of', 'the database', NULL, format('CONNECTION LIMIT %s IS_TEMPLATE %s COMMENT %L',
    datconnlimit, datistemplate, shobj_description(oid, 'pg_database'))
FROM pg_database WHERE datname = current_database()

UNION ALL
SELECT 'comment on', type || ' ' || identity, root, quote_literal(description)
FROM pg_description LEFT JOIN relations ON oid = objoid AND classoid = 'pg_class'::regclass,
     pg_identify_object(classoid, objoid, objsubid)
WHERE (objoid >= 16384 OR classoid = 'pg_namespace'::regclass)
  AND coalesce(schema, '') !~ '^(pg_temp|_everyrun$)'

UNION ALL
SELECT type, identity, NULL, left(encode(sha256(textsend(fields::text)), 'hex'), 32)
FROM others, pg_identify_object(catalog, oid, 0)
WHERE coalesce(schema, '') !~ '^pg_temp'
