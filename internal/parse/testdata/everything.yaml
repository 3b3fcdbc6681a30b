version: 1
action: deny
updaters: [/usr/bin/dpkg]

programs:
  signer:
    exe: /opt/signer/bin/signer
    verity: sha256:9f2c000000000000000000000000000000000000000000000000000000000001
    only_runs: [/usr/bin/openssl]
    only_connects: ["kms.example.com:443", "10.0.0.2:53"]
    log: [open, exec]
  backup:
    script: /opt/backup/run.sh
    inherit: [/usr/bin/restic]
  trainer:
    exe: /usr/bin/python3
    args: [-I, /srv/ml/train.py, "..."]
    cwd: /srv/ml
    code: [/srv/ml]
    env: {LD_LIBRARY_PATH: /opt/cuda/lib}
  postgres:
    exe: /usr/lib/postgresql/*/bin/postgres
    unit: postgresql@*.service
  builds:
    user: ci-build
    only_connects: ["mirror.example.com:443", "10.0.0.2:53", "127.0.0.0/8"]

rules:
  signing-keys:
    files: [/srv/keys, /home/*/.gnupg]
    read: [signer, backup]
    write: [/usr/local/bin/rotate]
    quiet: [/usr/bin/updatedb]
    action: kill
  system-config:
    files: [/etc/app]
    read: [everyone]
  admin-tools:
    files: [/usr/bin/nsenter]
    read: [everyone]
    run: [backup]
  weights:
    container: {namespace: ml, labels: {app: llm}}
    files: [/models]
    read: [/usr/local/bin/server]
  kms:
    addresses: ["kms.example.com:443", "10.8.0.0/16:5432", "[fd00::/8]:8000-8999", "192.0.2.7"]
    connect: [signer]
  gpus:
    devices: [gpu]
    use: [trainer]

harden:
  ptrace: {action: deny, except: [/usr/bin/gdb]}
  fileless_exec: deny
  anonymous_exec: audit
  loader_env: deny
  bpf: {action: deny, except: [/usr/lib/systemd/systemd]}
