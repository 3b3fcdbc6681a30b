version: 1
updaters: [/usr/bin/dpkg]

programs:
  postgres:
    exe: /usr/lib/postgresql/*/bin/postgres
  pg_ctl:
    exe: /usr/lib/postgresql/*/bin/pg_ctl

rules:
  postgresql-data:
    files: [/var/lib/postgresql/15/main]
    read: [pg_ctl]
    write: [postgres]
