# shellcheck shell=bash
# Every CPython series whose frames we read, and a build whose frames we do not.
conda_install cpython-3.10 'python=3.10.22=*_cpython'
conda_install cpython-3.11 'python=3.11.17=*_cpython'
conda_install cpython-3.12 'python=3.12.15=*_cpython'
conda_install cpython-3.13 'python=3.13.16=*_cp313'
conda_install cpython-3.14 'python=3.14.8=*_cp314'
conda_install cpython-3.14t 'python=3.14.7=*_cp314t'
