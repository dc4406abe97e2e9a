---
galaxy_info:
  author: The npuops.ascend contributors
  description: Private; the tasks and defaults that the other roles share
  license: GPL-3.0-or-later
  min_ansible_version: "2.15"
dependencies: []
