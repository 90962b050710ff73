# shellcheck shell=bash
# The shells that load our completions, besides bash.
apt_install zsh fish
