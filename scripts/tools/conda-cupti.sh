# shellcheck shell=bash
# CUPTI as conda lays it out, which is also how the toolkit does.
conda_install conda-cupti --no-deps cuda-cupti=13.1.115 cuda-cupti-dev=13.1.115
