# A Python job from a stranger: it reads ./input, writes ./output, and has no network.
# yaml-language-server: $schema=../../docs/reference/policy.schema.json
no-workspace: true
ro: [input:/work/input]
rw: [output:/work/output]
env: [PYTHONUNBUFFERED=1, PYTHONDONTWRITEBYTECODE=1]
memory: 512M
disk: 256M
timeout: 5m
pids: 64
max-output: 10M
