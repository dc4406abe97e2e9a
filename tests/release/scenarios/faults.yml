---
# A cluster that is not brought up, with faults in its ports, fabric, health and versions.
servers:
  - hardware: a2
    links_down: [5]
    lossy: [2]
    ports: {5: {optics: not present}, 3: {mtu: 1500}, 6: {speed: 100000}}
    processes: {1: [{pid: 4242, name: python, memory_mb: 1024}]}
  - hardware: a2
    fabric: {7: another VLAN}
    health: {0: Warning}
    files:
      usr/local/Ascend/driver/version.info: "Version=23.0.6\npackage_version=23.0.6"
      usr/local/Ascend/firmware/version.info: "Version=7.1.0.5.220\npackage_version=23.0.6"
      usr/local/Ascend/ascend-toolkit/latest/aarch64-linux/ascend_toolkit_install.info: "version=8.1.RC1\narch=aarch64"
  - {hardware: 310p, health: {1: Critical}}
  - {hardware: a2, unreachable: true}
vars:
  ascend_idle: true
  ascend_waived_rules: [speed-differs]
  ascend_jobs:
    train: {hosts: [node1, node2]}
    sick: {hosts: [node3]}
    dead: {hosts: [node4]}
playbooks: []
