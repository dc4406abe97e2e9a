---
- name: Show the state of the jobs
  hosts: "{{ lookup('npuops.ascend._servers', ascend_hosts | default('ascend'), workflow='status') }}"
  gather_facts: false
  tasks:
    - name: Run the role
      ansible.builtin.import_role: {name: npuops.ascend.status, rolespec_validate: false}
