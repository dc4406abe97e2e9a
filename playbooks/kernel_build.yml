---
- name: Set up kernel builds, and install custom operators
  hosts: "{{ lookup('npuops.ascend._servers', ascend_hosts | default('ascend'), workflow='kernel_build') }}"
  gather_facts: false
  tasks:
    - name: Run the role
      ansible.builtin.import_role: {name: npuops.ascend.custom_operators, rolespec_validate: false}
