---
galaxy_info:
  author: The npuops.ascend contributors
  description: Bring up the jobs, send their code, and start them
  license: GPL-3.0-or-later
  min_ansible_version: "2.15"
dependencies:
  - role: npuops.ascend._common
