---
- name: Print the logs of the jobs
  hosts: "{{ lookup('npuops.ascend._servers', ascend_hosts | default('ascend'), workflow='logs') }}"
  gather_facts: false
  tasks:
    - name: Run the role
      ansible.builtin.import_role: {name: npuops.ascend.logs, rolespec_validate: false}
