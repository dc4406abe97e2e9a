---
galaxy_info:
  author: The npuops.ascend contributors
  description: Build custom operator packages once, and install them everywhere
  license: GPL-3.0-or-later
  min_ansible_version: "2.15"
dependencies:
  - role: npuops.ascend.kernel_env
    vars: {_ascend_kernel_role: kernel_build}
