# A coding agent may do anything to a copy of the project. Run it with --keep NAME, then review the
# result with trapbox diff NAME and take it with trapbox apply NAME.
# yaml-language-server: $schema=../../docs/policy.schema.json
level: standard
hide: ["*.pem", "*.tfstate", secrets/]
allow-net:
  - api.example.com:443  # the model's API
  - pypi.org:443
  - "*.pythonhosted.org:443"
  - registry.npmjs.org:443
env: [MODEL_API_KEY]
memory: 4G
disk: 10G
timeout: 2h
