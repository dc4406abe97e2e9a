---
- name: Start the jobs
  hosts: "{{ lookup('npuops.ascend._servers', ascend_hosts | default('ascend'), workflow='start') }}"
  gather_facts: false
  tasks:
    - name: Run the role
      ansible.builtin.import_role: {name: npuops.ascend.start, rolespec_validate: false}
