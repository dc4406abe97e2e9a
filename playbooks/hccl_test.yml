---
- name: Test the all-reduce
  hosts: "{{ lookup('npuops.ascend._servers', ascend_hosts | default('ascend'), workflow='hccl_test') }}"
  gather_facts: false
  tasks:
    - name: Run the role
      ansible.builtin.import_role: {name: npuops.ascend.hccl_test, rolespec_validate: false}
