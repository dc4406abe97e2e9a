---
- name: Write the rank tables
  hosts: "{{ lookup('npuops.ascend._servers', ascend_hosts | default('ascend'), workflow='bringup') }}"
  gather_facts: false
  tasks:
    - name: Run the role
      ansible.builtin.import_role: {name: npuops.ascend.rank_table, rolespec_validate: false}
