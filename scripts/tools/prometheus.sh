# shellcheck shell=bash
# The server that scrapes the collector.
conda_install prometheus prometheus=2.34.0
