# shellcheck shell=bash
# Makes the certificate of the collector's TLS test.
command -v openssl >/dev/null || apt_install openssl
