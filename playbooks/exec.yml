---
- name: Run a command in the environment of a job
  hosts: "{{ lookup('npuops.ascend._servers', ascend_hosts | default('ascend'), workflow='exec') }}"
  gather_facts: false
  tasks:
    - name: Run the role
      ansible.builtin.import_role: {name: npuops.ascend.exec, rolespec_validate: false}
