---
- name: Bring up the jobs
  hosts: "{{ lookup('npuops.ascend._servers', ascend_hosts | default('ascend'), workflow='bringup') }}"
  gather_facts: false
  tasks:
    - name: Run the role
      ansible.builtin.import_role: {name: npuops.ascend.bringup, rolespec_validate: false}
