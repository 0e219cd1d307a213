# A coding agent that can call its model and read one repository, and holds neither key.
# Set MODEL_API_KEY and GIT_TOKEN for trapbox. The agent gets stand-ins under the same names.
# yaml-language-server: $schema=../../docs/reference/policy.schema.json
level: standard
secret:
  - MODEL_API_KEY@api.example.com:443
  - GIT_TOKEN@git.example.com:443
allow-http:
  - POST api.example.com:443/v1/messages
  # Clone and fetch. A push would use git-receive-pack.
  - GET git.example.com:443/ann/app.git/info/refs?service=git-upload-pack
  - POST git.example.com:443/ann/app.git/git-upload-pack
memory: 4G
timeout: 2h
