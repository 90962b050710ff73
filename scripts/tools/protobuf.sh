# shellcheck shell=bash
# protoc and Python's protobuf, for the example reader.
venv_install protobuf --no-compile grpcio-tools==1.76.0
