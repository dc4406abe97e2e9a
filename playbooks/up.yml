---
- name: Bring up the jobs, send their code, and start them
  hosts: "{{ lookup('npuops.ascend._servers', ascend_hosts | default('ascend'), workflow='up') }}"
  gather_facts: false
  tasks:
    - name: Run the role
      ansible.builtin.import_role: {name: npuops.ascend.up, rolespec_validate: false}
