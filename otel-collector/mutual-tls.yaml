# Give this as a second --config, and the receivers accept only clients that ca.pem has signed.
receivers:
  otlp:
    protocols:
      grpc:
        tls: &tls
          cert_file: ${env:TLS_DIR}/server.pem
          key_file: ${env:TLS_DIR}/server.key
          client_ca_file: ${env:TLS_DIR}/ca.pem
      http:
        tls: *tls
