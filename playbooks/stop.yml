---
- name: Stop the jobs
  hosts: "{{ lookup('npuops.ascend._servers', ascend_hosts | default('ascend'), workflow='stop') }}"
  gather_facts: false
  tasks:
    - name: Run the role
      ansible.builtin.import_role: {name: npuops.ascend.stop, rolespec_validate: false}
