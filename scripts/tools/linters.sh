# shellcheck shell=bash
venv_install linters ruff==0.17.8 mypy==2.5.0
conda_install shellcheck shellcheck=0.11.0
