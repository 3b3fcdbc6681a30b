version: 1
action: audit                  # change to deny once a week has passed with no surprise
updaters: [/usr/bin/dpkg]

programs:
  ssh: {exe: /usr/bin/ssh}
  ssh-add: {exe: /usr/bin/ssh-add}
  ssh-keygen: {exe: /usr/bin/ssh-keygen}
  aws: {exe: /usr/local/aws-cli/v2/*/dist/aws}

rules:
  ssh-keys:
    files:
      - /root/.ssh/id_ed25519
      - /root/.ssh/id_rsa
      - /home/*/.ssh/id_ed25519
      - /home/*/.ssh/id_rsa
    read: [ssh, ssh-add]
    write: [ssh-keygen]
  cloud-credentials:
    files: [/root/.aws, /home/*/.aws]
    write: [aws]
