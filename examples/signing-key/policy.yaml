version: 1
updaters: [/usr/bin/dpkg]

rules:
  signing-keys:
    files: [/srv/keys]
    read: [/opt/signer/bin/signer]
    write: [/opt/signer/bin/rotate]
    quiet: [/usr/sbin/updatedb.plocate]
