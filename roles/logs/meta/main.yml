---
galaxy_info:
  author: The npuops.ascend contributors
  description: Print the logs of the jobs
  license: GPL-3.0-or-later
  min_ansible_version: "2.15"
dependencies:
  - role: npuops.ascend._common
