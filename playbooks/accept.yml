---
- name: Accept the cluster
  hosts: >-
    {{ lookup('npuops.ascend._servers', ascend_hosts | default('ascend'),
              workflow='accept', output_dir=ascend_output_dir | default('')) }}
  gather_facts: false
  tasks:
    - name: Run the role
      ansible.builtin.import_role: {name: npuops.ascend.accept, rolespec_validate: false}
