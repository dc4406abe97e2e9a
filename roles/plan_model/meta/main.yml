---
galaxy_info:
  author: The npuops.ascend contributors
  description: Say whether a model fits on Ascend servers, and how to split it
  license: GPL-3.0-or-later
  min_ansible_version: "2.15"
dependencies:
  - role: npuops.ascend._common
