# A Synapse for one machine: SQLite, no federation, no TLS. Its name can't be changed later.
server_name: localhost
report_stats: false
listeners:
  - port: 8008
    type: http
    resources:
      - names: [client]
database:
  name: sqlite3
  args:
    database: /data/homeserver.db
media_store_path: /data/media
signing_key_path: /data/signing.key
registration_shared_secret_path: /run/secrets/shared-secret
trusted_key_servers: []
federation_domain_whitelist: []
