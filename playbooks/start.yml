---
- name: Start the jobs
  hosts: "{{ lookup('npuops.ascend._servers', ascend_hosts | default('ascend')) }}"
  gather_facts: false
  roles:
    - npuops.ascend.start
