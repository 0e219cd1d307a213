rw: [dist]
allow-net:
  - npm.example.com:443  # your npm registry
env:
  CI: "true"
  npm_config_audit: "false"
memory: 2GiB
timeout: 15m
pids: 512
