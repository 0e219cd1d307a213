# A coding agent may do anything to a copy of the project. Run it with --keep NAME, then review the
# result with trapbox diff NAME and take it with trapbox apply NAME.
# yaml-language-server: $schema=../../docs/reference/policy.schema.json
level: standard
hide: ["*.pem", "*.tfstate", secrets/]
allow-net:
  - api.example.com:443  # the model's API
  - packages.example.com:443  # your package index
  - "*.files.example.com:443"
  - npm.example.com:443  # your npm registry
env: [MODEL_API_KEY]
memory: 4G
disk: 10G
timeout: 2h
