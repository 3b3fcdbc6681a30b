version: 1
updaters: [/usr/bin/dpkg]

programs:
  runner:
    exe: /opt/ci/bin/runner
    unit: ci-runner.service
  builds:
    user: ci-build             # the account that jobs run as
    only_connects:
      - mirror.example.com:443
      - 10.0.0.2:53            # the resolver in /etc/resolv.conf
      - 127.0.0.0/8            # tests that start their own servers
      - "[::1]"

rules:
  runner-token:
    files: [/etc/ci]
    read: [runner]
