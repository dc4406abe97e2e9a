---
# A described cluster needs no inventory. Under --limit, though, Ansible would skip a play on localhost.
- name: Plan a model
  hosts: >-
    {{ 'localhost'
       if (ascend_plan_npus_per_server | default(0) or ascend_plan_memory_gib | default(0)) and ansible_limit is undefined
       else lookup('npuops.ascend._servers', ascend_hosts | default('ascend')) }}
  gather_facts: false
  tasks:
    - name: Run the role
      ansible.builtin.import_role: {name: npuops.ascend.plan_model, rolespec_validate: false}
