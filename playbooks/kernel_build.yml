---
- name: Set up kernel builds, and install custom operators
  hosts: "{{ lookup('npuops.ascend._servers', ascend_hosts | default('ascend')) }}"
  gather_facts: false
  roles:
    - npuops.ascend.kernel_env
    - npuops.ascend.custom_operators
