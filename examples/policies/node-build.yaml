# npm ci and npm run build. Install scripts reach only the registry, and only ./dist changes on the host.
# Make ./dist first: what is mounted has to exist.
# yaml-language-server: $schema=../../docs/reference/policy.schema.json
rw: [dist]
allow-net:
  - npm.example.com:443  # your npm registry
env:
  CI: "true"
  npm_config_audit: "false"
memory: 2GiB
timeout: 15m
pids: 512
