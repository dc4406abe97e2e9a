---
galaxy_info:
  author: The npuops.ascend contributors
  description: Run a command in the environment of a job
  license: GPL-3.0-or-later
  min_ansible_version: "2.15"
dependencies:
  - role: npuops.ascend._common
