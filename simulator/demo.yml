---
# Four A3 servers in two super pods.
servers:
  - {hardware: a3, super_pod: 0, count: 2}
  - {hardware: a3, super_pod: 1, count: 2}
