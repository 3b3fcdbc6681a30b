version: 1
updaters: [/usr/bin/dpkg]

programs:
  server:
    exe: /usr/bin/python3
    args: [-I, /srv/llm/serve.py, "..."]
    code: [/srv/llm]
    env: {LD_LIBRARY_PATH: /opt/cuda/lib64}
    only_connects: ["10.0.0.2:53", "10.20.0.0/16:443"]

rules:
  weights:
    files: [/srv/models]
    read: [server]
    write: [/usr/local/bin/fetch-model]
  gpus:
    devices: [gpu]
    use: [server, /usr/bin/nvidia-smi, /usr/bin/nvidia-persistenced]
