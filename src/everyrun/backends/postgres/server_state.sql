-- What all of a server's databases share. A row is an object's kind, id and name, the roles and
-- databases that it is about, the statements that make and remove it, a setting's `name=value`, and
-- whether this role can change it. Rows come in an order in which they can be made.
WITH me AS (
    SELECT oid, rolsuper OR rolcreaterole AS manages_roles FROM pg_roles WHERE rolname = session_user
),
roles AS (
    SELECT r.*, quote_ident(rolname) AS name, manages_roles OR r.oid = me.oid AS ours
    FROM pg_roles AS r, me WHERE rolname !~ '^pg_'
),
databases AS (
    SELECT *, quote_ident(datname) AS name, pg_has_role(datdba, 'MEMBER') AS ours
    FROM pg_database WHERE datname !~ '^everyrun_[0-9a-f]{15}_'
)
SELECT 'role', oid::text, name, ARRAY[oid], 'CREATE ROLE ' || name, 'DROP ROLE ' || name, NULL, ours
FROM roles

UNION ALL
SELECT 'role option', oid || option, name || ' ' || option, ARRAY[oid],
       format('ALTER ROLE %s %s %s', name, option, value),
       format('ALTER ROLE %s %s', name, usual), NULL, ours
FROM roles, LATERAL (VALUES
    (rolsuper, 'SUPERUSER', NULL, 'NOSUPERUSER'),
    (NOT rolinherit, 'NOINHERIT', NULL, 'INHERIT'),
    (rolcreaterole, 'CREATEROLE', NULL, 'NOCREATEROLE'),
    (rolcreatedb, 'CREATEDB', NULL, 'NOCREATEDB'),
    (rolcanlogin, 'LOGIN', NULL, 'NOLOGIN'),
    (rolreplication, 'REPLICATION', NULL, 'NOREPLICATION'),
    (rolbypassrls, 'BYPASSRLS', NULL, 'NOBYPASSRLS'),
    (rolconnlimit >= 0, 'CONNECTION LIMIT', rolconnlimit::text, 'CONNECTION LIMIT -1'),
    (rolvaliduntil < 'infinity', 'VALID UNTIL', quote_literal(rolvaliduntil), 'VALID UNTIL ''infinity''')
) AS options (is_set, option, value, usual) WHERE is_set

UNION ALL
SELECT 'membership', concat_ws(' ', roleid, member, grantor),
       format('%s in %s', member::regrole, roleid::regrole), ARRAY[roleid, member],
       format('GRANT %s TO %s', roleid::regrole, member::regrole) || CASE
           WHEN fields ? 'set_option' THEN format(' WITH ADMIN %s, INHERIT %s, SET %s GRANTED BY %s',
               admin_option::text, fields->>'inherit_option', fields->>'set_option', grantor::regrole)
           WHEN admin_option THEN ' WITH ADMIN OPTION' ELSE '' END,
       format('REVOKE %s FROM %s', roleid::regrole, member::regrole)
           || CASE WHEN fields ? 'set_option' THEN ' GRANTED BY ' || grantor::regrole ELSE '' END,
       NULL, manages_roles OR pg_has_role(roleid, 'MEMBER')
FROM pg_auth_members AS m, to_jsonb(m.*) AS fields, me

UNION ALL
SELECT 'database', oid::text, name, ARRAY[oid], NULL, format('DROP DATABASE %s WITH (FORCE)', name),
       NULL, ours
FROM databases

UNION ALL
SELECT 'options of database', oid::text, name, ARRAY[oid], format(
    'ALTER DATABASE %1$s OWNER TO %s; '
    'ALTER DATABASE %1$s CONNECTION LIMIT %3$s ALLOW_CONNECTIONS %4$s IS_TEMPLATE %5$s',
    name, datdba::regrole, datconnlimit, datallowconn::text, datistemplate::text),
    format('ALTER DATABASE %s IS_TEMPLATE false', name), NULL, ours
FROM databases

UNION ALL
SELECT 'grant', concat_ws(' ', oid, grantee, privilege_type), format('%s TO %s', what, who),
       ARRAY[oid, grantee], format('GRANT %s TO %s', what, who),
       format('REVOKE %s FROM %s', what, who), NULL, ours
FROM databases, aclexplode(coalesce(datacl, acldefault('d', datdba))),
     format('%s ON DATABASE %s', privilege_type, name) AS what,
     coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS who

UNION ALL
SELECT CASE WHEN setrole = me.oid AND setdatabase = 0 THEN 'own setting' ELSE 'role setting' END,
       concat_ws(' ', setrole, setdatabase, parameter), format('%s of %s', parameter, subject),
       ARRAY[setrole, setdatabase], 'ALTER ROLE ' || subject,
       format('ALTER ROLE %s RESET %I', subject, parameter), setting,
       coalesce(roles.ours, d.ours, manages_roles)
FROM pg_db_role_setting LEFT JOIN roles ON roles.oid = setrole
LEFT JOIN databases AS d ON d.oid = setdatabase, me, unnest(setconfig) AS setting,
     split_part(setting, '=', 1) AS parameter,
     concat(coalesce(roles.name, 'ALL'), ' IN DATABASE ' || quote_ident(datname)) AS subject
WHERE setdatabase = 0 OR d.oid IS NOT NULL

-- Only a superuser reads on from here.
UNION ALL
SELECT 'password of', oid::text, quote_ident(rolname), ARRAY[oid],
       format('ALTER ROLE %I PASSWORD %L', rolname, rolpassword),
       format('ALTER ROLE %I PASSWORD NULL', rolname), NULL, true
FROM pg_authid WHERE rolpassword IS NOT NULL

UNION ALL
SELECT 'server setting', name, name, '{}', 'ALTER SYSTEM', format('ALTER SYSTEM RESET %I', name),
       name || '=' || setting, true
FROM pg_file_settings WHERE sourcefile LIKE '%/postgresql.auto.conf'
