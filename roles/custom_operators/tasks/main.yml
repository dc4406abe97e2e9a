---
- name: Manage the operator packages
  ansible.builtin.include_tasks: packages.yml
  when: ascend_operators is truthy
