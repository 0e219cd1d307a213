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
